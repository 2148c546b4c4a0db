//! Holds a GPU's rates against its own nominal ones. Unlike a comparison with other GPUs, it needs no healthy one.

use rankproof_report::hardware::{ClockReason, Path, Rate, Speed};

/// What one rate says of its GPU.
#[derive(Clone, Debug, PartialEq)]
pub enum Judgement {
    /// It is above its floor, at first or on the retest.
    Fast,
    /// It is below its floor, and has not been retested.
    NeedsRetest,
    /// It is below this floor on the retest too.
    Slow(f64),
    /// It says nothing, for this reason.
    NotJudged(&'static str),
}

/// The least share of its nominal rate that a healthy path reaches.
fn floor_share(path: Path) -> f64 {
    match path {
        // A copy reaches 88% on an H200. GDDR spends an eighth of its rate on ECC.
        Path::Memory => 0.55,
        // The nominal rate is that of the highest clock, which no power limit allows. An H200 reaches 79% with
        // 700 W, and cards of that family have as little as 310 W.
        Path::Tensor => 1.0 / 3.0,
        // A switch may have a quarter of the GPU's rate towards the CPU, of which packets' headers take a part.
        Path::Upload | Path::Download => 0.15,
    }
}

/// Judges one of `speed`'s rates.
pub fn judge(speed: &Speed, rate: &Rate) -> Judgement {
    let nominal = match (speed.processes, rate.nominal) {
        _ if speed.is_partition => return Judgement::NotJudged("it is a MIG instance or a virtual GPU"),
        (None, _) => return Judgement::NotJudged("NVML does not tell whether other processes use it"),
        (Some(2..), _) => return Judgement::NotJudged("another process uses it"),
        (_, None) => return Judgement::NotJudged("the nominal rate is unknown"),
        (_, Some(nominal)) => nominal,
    };
    let floor = nominal * floor_share(rate.path) * allowed_share(speed);
    match rate.retest {
        _ if rate.best() >= floor => Judgement::Fast,
        None => Judgement::NeedsRetest,
        Some(_) => Judgement::Slow(floor),
    }
}

/// The share of its speed that the operator's settings leave the GPU. Speed falls more slowly than power does.
fn allowed_share(Speed { limits, reading, .. }: &Speed) -> f64 {
    let power = limits.watts.zip(limits.default_watts).map(|(set, default)| set / default);
    let has_set_clocks = reading.clock_reasons.iter().flatten().any(|&reason| reason == ClockReason::Setting);
    let clocks = [(reading.multiprocessor_mhz, limits.multiprocessor_mhz), (reading.memory_mhz, limits.memory_mhz)]
        .map(|(now, most)| {
            now.zip(most).filter(|_| has_set_clocks).map(|(now, most)| f64::from(now) / f64::from(most))
        });
    power.into_iter().chain(clocks.into_iter().flatten()).fold(1.0, f64::min)
}
