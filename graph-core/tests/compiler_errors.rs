//! The usual mistakes get a compiler error that says what to write. `TRYBUILD=overwrite` renews the pinned texts.

#[rustversion::attr(not(stable(1.100)), ignore = "the texts are those of rustc 1.100")]
#[test]
fn mistakes_say_what_to_write() {
    trybuild::TestCases::new().compile_fail("tests/mistakes/*.rs");
}
