//! The usual mistakes get a compiler error that says what to write. `TRYBUILD=overwrite` renews the pinned texts.

#[rustversion::attr(not(stable(1.95)), ignore = "the texts are those of rustc 1.95")]
#[test]
fn mistakes_say_what_to_write() {
    trybuild::TestCases::new().compile_fail("tests/mistakes/*.rs");
}
