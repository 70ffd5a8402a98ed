use std::sync::Mutex;
use std::time::Duration;

use throughline::prelude::*;

use crate::patterns_table::*;

#[tokio::test(start_paused = true)]
async fn every_pattern_cut_at_every_call_recovers_and_repeats_none() {
    for (pattern, calls) in PATTERNS {
        let mut expected = None;
        for cut in [None].into_iter().chain((0..calls).map(Some)) {
            let (storage, ledger) = (Storage::from(Memory::new()), Arc::new(Mutex::new(Vec::new())));
            let probe = |cut| {
                let ledger = ledger.clone();
                Probe::new(cut, move |line| ledger.lock().unwrap().push(line))
            };
            let (noted, case) = (|| ledger.lock().unwrap().clone(), format!("{pattern} cut at {cut:?}"));
            if cut.is_some() {
                let first = run(pattern, probe(cut), storage.clone(), "t");
                tokio::time::timeout(Duration::from_secs(1), first).await.expect_err(&case);
                assert!(is_cut(&noted(), &storage, "t").await, "{case}");
            }
            let result = run(pattern, probe(None), storage, "t").await.expect(&case);
            assert_eq!(&result, expected.get_or_insert_with(|| result.clone()), "{case}");
            assert_no_repeat(&noted(), calls, &case);
        }
    }
}
