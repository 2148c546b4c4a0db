//! When the load is steady, and when it steps between idle and full. Sudden steps find weak power supplies.

use std::time::Duration;

const LONGEST_CYCLE: Duration = Duration::from_secs(10);
/// A cycle has so many slots. The last ones alternate between idle and full load.
const SLOTS: u128 = 50;
const STEPPING_SLOTS: u128 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Steady,
    Idle,
    /// Full load, straight after idling.
    Burst,
}

pub struct Schedule {
    duration: Duration,
}

impl Schedule {
    pub fn new(duration: Duration) -> Self {
        Self { duration }
    }

    /// It follows the clock, so GPUs that start together step together. After the end it is steady.
    pub fn phase(&self, elapsed: Duration) -> Phase {
        if elapsed >= self.duration {
            return Phase::Steady;
        }
        match elapsed.as_nanos() * SLOTS / self.duration.min(LONGEST_CYCLE).as_nanos() % SLOTS {
            slot if slot < SLOTS - STEPPING_SLOTS => Phase::Steady,
            slot if slot.is_multiple_of(2) => Phase::Idle,
            _ => Phase::Burst,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cycle_ends_with_three_steps_from_idle_to_full_load() {
        for (seconds, cycles) in [(0.25, 1), (10.0, 1), (60.0, 6)] {
            let duration = Duration::from_secs_f64(seconds);
            let phases: Vec<_> = (0..3000).map(|tick| Schedule::new(duration).phase(duration * tick / 3000)).collect();
            let steps = phases.array_windows().filter(|&&pair| pair == [Phase::Idle, Phase::Burst]).count();
            assert_eq!((steps, phases[0]), (3 * cycles, Phase::Steady));
        }
    }
}
