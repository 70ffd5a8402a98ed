//! The keyed table.

use super::Stores;

pub(super) async fn run(Stores { store, rival }: &Stores) {
    for (space, key, value) in
        [("one", "é%", &b"\0"[..]), ("one", "a", b"old"), ("one", "B", b""), ("one2", "a", b"other")]
    {
        store.put(space, key, value).await.unwrap();
    }
    rival.put("one", "a", b"new").await.unwrap();
    let pair = |key: &str, value: &[u8]| (key.to_owned(), value.to_vec());
    assert_eq!(rival.scan("one", "", 10).await.unwrap(), [pair("B", b""), pair("a", b"new"), pair("é%", b"\0")]);
    assert_eq!(rival.scan("one", "B", 1).await.unwrap(), [pair("a", b"new")]);

    for _ in 0..2 {
        store.remove("one", "a").await.expect("a removal can be repeated");
    }
    assert_eq!(rival.scan("one", "B", 10).await.unwrap(), [pair("é%", b"\0")]);
    assert_eq!(rival.scan("one2", "", 10).await.unwrap(), [pair("a", b"other")]);
}
