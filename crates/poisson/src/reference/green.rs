use std::f64::consts::PI;

/// G, the mean of 1/r over a cell. Near the origin it is the closed form; further out, quadrature with
/// other rules than any backend's.
#[derive(Clone, Debug)]
pub struct Green {
    spacing: [f64; 3],
    /// Each with the distance, in longest spacings, from which its error is below 10⁻¹⁴. Farthest first.
    rules: [(f64, Vec<[f64; 2]>); 3],
}

/// What the backends' quadrature and series leave, 5·10⁻¹⁴ at most, with ours and the rounding of both.
const TRUNCATION: f64 = 1e-13;
/// The roundings, in units of ε, of a term of the closed form and of the sums that it enters, on both sides.
const ROUNDINGS: f64 = 16.0;
/// Backends may take the closed form up to here, and the last bit of the distance decides.
const CLOSED_FORM_UP_TO: f64 = 4.0 * (1.0 + 1e-9);

impl Green {
    /// For cells with these edges.
    pub fn new(spacing: [f64; 3]) -> Self {
        let rules = [(64.0, 3), (16.0, 5), (CLOSED_FORM_UP_TO, 7)].map(|(from, points)| (from, gauss_legendre(points)));
        Self { spacing, rules }
    }

    /// G at an offset in cells, and the most by which a backend's can differ.
    pub fn at(&self, offset: [usize; 3]) -> (f64, f64) {
        let h = self.spacing;
        let [x, y, z] = std::array::from_fn(|d| offset[d] as f64 * h[d]);
        let distance = (x * x + y * y + z * z).sqrt() / h.into_iter().fold(0.0, f64::max);
        let Some((_, rule)) = self.rules.iter().find(|(from, _)| distance >= *from) else {
            return self.closed_form(offset);
        };
        let mut mean = 0.0;
        for [a, weight_a] in rule {
            for [b, weight_b] in rule {
                let across = (x + a * h[0]).powi(2) + (y + b * h[1]).powi(2);
                let along = rule.iter().map(|[c, weight_c]| weight_c / (across + (z + c * h[2]).powi(2)).sqrt());
                mean += weight_a * weight_b * along.sum::<f64>();
            }
        }
        (mean, TRUNCATION * mean)
    }

    /// Its 48 terms cancel, so the bound follows their magnitudes.
    fn closed_form(&self, offset: [usize; 3]) -> (f64, f64) {
        let (mut sum, mut magnitudes) = (0.0, 0.0);
        for corner in 0..8 {
            let sides = [1, 2, 4].map(|bit| if corner & bit == 0 { -1.0 } else { 1.0 });
            let [x, y, z] = std::array::from_fn(|d| (offset[d] as f64 + sides[d] / 2.0) * self.spacing[d]);
            let r = (x * x + y * y + z * z).sqrt();
            let terms = [
                y * z * (x / (y * y + z * z).sqrt()).asinh(),
                x * z * (y / (x * x + z * z).sqrt()).asinh(),
                x * y * (z / (x * x + y * y).sqrt()).asinh(),
                -x * x * (y * z / (x * r)).atan() / 2.0,
                -y * y * (x * z / (y * r)).atan() / 2.0,
                -z * z * (x * y / (z * r)).atan() / 2.0,
            ];
            sum += sides.iter().product::<f64>() * terms.iter().sum::<f64>();
            magnitudes += terms.iter().map(|term| term.abs()).sum::<f64>();
        }
        let volume: f64 = self.spacing.iter().product();
        (sum / volume, (ROUNDINGS * f64::EPSILON * magnitudes + TRUNCATION * sum.abs()) / volume)
    }
}

/// Nodes on [−½, ½], each with its weight, by Newton's method on the Legendre polynomial.
fn gauss_legendre(points: usize) -> Vec<[f64; 2]> {
    let n = points as f64;
    let value_and_slope = |x: f64| {
        let step = |(before, last): (f64, f64), k: f64| (last, ((2.0 * k - 1.0) * x * last - (k - 1.0) * before) / k);
        let (before, last) = (2..=points).map(|k| k as f64).fold((1.0, x), step);
        (last, n * (x * last - before) / (x * x - 1.0))
    };
    let node = |number: usize| {
        let mut x = (PI * (number as f64 + 0.75) / (n + 0.5)).cos();
        for _ in 0..8 {
            let (value, slope) = value_and_slope(x);
            x -= value / slope;
        }
        [x / 2.0, 1.0 / ((1.0 - x * x) * value_and_slope(x).1.powi(2))]
    };
    (0..points).map(node).collect()
}
