use proptest::prelude::*;
use rankproof_verdict::agreement::{Agreement, RUNS};

/// As `verify` decides, where `output` gives that of a GPU in a run.
fn verified(gpus: usize, output: impl Fn(usize, usize) -> usize) -> Agreement {
    let after = |runs| {
        let outputs = Vec::from_iter((0..gpus).map(|gpu| Vec::from_iter((0..runs).map(|run| output(gpu, run)))));
        Agreement::of(&Vec::from_iter(outputs.iter().map(Vec::as_slice)))
    };
    RUNS.map(after).find(|agreement| !agreement.needs_retest()).unwrap_or_else(|| after(*RUNS.end()))
}

#[test]
fn too_few_gpus_or_differences_name_none() {
    assert_eq!(verified(1, |_, _| 0), Agreement::Same);
    assert_eq!(verified(1, |_, run| run), Agreement::NotDeterministic(0));
    assert_eq!(verified(2, |gpu, _| gpu), Agreement::Unlocated);
    assert_eq!(verified(4, |gpu, _| gpu / 2), Agreement::Unlocated);
    assert_eq!(verified(4, |gpu, _| gpu), Agreement::OwnForEachGpu);
    let once = verified(4, |gpu, run| usize::from((gpu, run) == (2, 1)));
    assert_eq!(once, Agreement::Majority { usual: 0, odd: vec![], doubtful: vec![2] });
}

proptest! {
    #[test]
    fn a_sick_gpu_is_named_alone_whether_its_errors_repeat_or_not(gpus in 3..17usize, place: usize, repeats: bool) {
        let sick = place % gpus;
        let agreement = verified(gpus, |gpu, run| if gpu != sick { 0 } else if repeats { 1 } else { 1 + run });
        prop_assert_eq!(agreement, Agreement::Majority { usual: 0, odd: vec![sick], doubtful: vec![] });
    }

    #[test]
    fn a_gpu_is_named_only_after_three_differences_beside_a_majority_that_had_none(
        outputs in prop::collection::vec(prop::array::uniform5(prop::sample::select(&[0, 0, 0, 0, 0, 0, 0, 1, 2][..])), 1..6),
    ) {
        match verified(outputs.len(), |gpu, run| outputs[gpu][run]) {
            Agreement::Majority { usual, odd, .. } => {
                let steady = outputs.iter().filter(|runs| runs[..3] == [usual; 3]).count();
                prop_assert!(2 * steady > outputs.len());
                prop_assert!(odd.iter().all(|&gpu| outputs[gpu].iter().filter(|&&output| output != usual).count() >= 3));
            }
            Agreement::Same => prop_assert!(outputs.iter().all(|runs| runs[..2] == [outputs[0][0]; 2])),
            _ => {}
        }
    }
}
