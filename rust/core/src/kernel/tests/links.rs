//! Logarithms and links.

use super::*;

#[test]
fn logarithms() {
    for_each_length(|len| {
        let mut x: Vec<f64> = values(len, 1).iter().map(|x| (700.0 * x.powi(9)).exp()).collect();
        x[len / 2] = [0.0, -1.0, 1e-310, f64::INFINITY, f64::NAN, 1.0, f64::MAX][len % 7];
        let mut got = x.clone();
        math::ln_in_place(&mut got);
        for (got, x) in got.into_iter().zip(x) {
            assert_near(got, x.ln(), 5e-16, 0.0);
        }
    });
}

/// The probabilities of a success and of a failure, each with its logarithm; and the density with its log's slope.
struct Naive {
    success: (f64, f64),
    failure: (f64, f64),
    density: f64,
    log_slope: f64,
}

fn naive_link(link: Link, eta: f64) -> Naive {
    let normal = |x: f64| libm::erfc(-x / 2f64.sqrt()) / 2.0;
    let (p, q) = match link {
        Link::Logit => (1.0 / (1.0 + (-eta).exp()), 1.0 / (1.0 + eta.exp())),
        Link::Probit => (normal(eta), normal(-eta)),
        Link::Cloglog => (-(-eta.exp()).exp_m1(), (-eta.exp()).exp()),
    };
    let (density, log_slope) = match link {
        Link::Logit => (p * q, q - p),
        Link::Probit => ((-eta * eta / 2.0).exp() / std::f64::consts::TAU.sqrt(), -eta),
        Link::Cloglog => (eta.exp() * q, -eta.exp_m1()),
    };
    let with_log = |probability: f64, complement: f64| {
        (probability, if probability > complement { (-complement).ln_1p() } else { probability.ln() })
    };
    Naive { success: with_log(p, q), failure: with_log(q, p), density, log_slope }
}

/// Each link with linear predictors out to its far tails, and the relative error to which the twin knows them there.
fn predictors(len: usize) -> [(Link, Vec<f64>, f64); 3] {
    let spread = |low: f64, high: f64| {
        values(len, 1).iter().map(|&x| if x < 0.0 { low * x.powi(5) } else { high * x.powi(5) }).collect()
    };
    [
        (Link::Logit, spread(700.0, 700.0), 2e-15),
        (Link::Probit, spread(35.0, 35.0), 1e-12),
        (Link::Cloglog, spread(700.0, 6.5), 1e-12),
    ]
}

#[test]
fn curves_keep_their_relative_accuracy_in_the_tails() {
    for_each_length(|len| {
        for (link, eta, error) in predictors(len) {
            for curve in [
                Curve::Probability,
                Curve::LogProbability,
                Curve::LogComplement,
                Curve::Density,
                Curve::Odds,
                Curve::DensitySlope,
                Curve::Logit,
            ] {
                let mut got = vec![0.0; eta.len()];
                link::curve(link, curve, &eta, &Prefetcher::default(), &mut got);
                for (got, &eta) in got.into_iter().zip(&eta) {
                    let Naive { success: (p, ln_p), failure: (q, ln_q), density, log_slope } = naive_link(link, eta);
                    let (want, slack) = match curve {
                        Curve::Probability => (p, 0.0),
                        Curve::LogProbability => (ln_p, 0.0),
                        Curve::LogComplement => (ln_q, 0.0),
                        Curve::Density => (density, 0.0),
                        Curve::Odds => (p / q, 0.0),
                        Curve::DensitySlope => (density * log_slope, 1e-15 * density),
                        Curve::Logit => (ln_p - ln_q, -error * (ln_p + ln_q)),
                    };
                    assert_near(got, want, error, slack);
                }
            }
        }
    });
}

#[test]
fn infinite_predictors_give_limits() {
    for_each_length(|_| {
        for link in [Link::Logit, Link::Probit, Link::Cloglog] {
            let eta = [f64::NEG_INFINITY, f64::INFINITY, f64::NAN, -1e300, 1e300, 0.0, 0.0, 0.0];
            let mut got = [0.0; 8];
            link::curve(link, Curve::Probability, &eta, &Prefetcher::default(), &mut got);
            for (got, want) in got.into_iter().zip([0.0, 1.0, f64::NAN, 0.0, 1.0, naive_link(link, 0.0).success.0]) {
                assert_near(got, want, 1e-15, 0.0);
            }
        }
    });
}

#[test]
fn derivatives_of_the_likelihood() {
    for_each_length(|len| {
        let counted: [Vec<f64>; 2] = [weights(len), values(len, 3).iter().map(|x| x.max(0.0)).collect()];
        let trial = |side: f64| values(len, 3).iter().map(|x| f64::from(x * side > 0.1)).collect();
        let single = [1.0, -1.0].map(trial);
        let kinds = [Information::Expected, Information::Observed];
        let cases = predictors(len).into_iter().flat_map(|case| kinds.map(|kind| (case.clone(), kind)));
        for (((link, eta, error), kind), (single, [success, failure])) in
            cases.flat_map(|case| [(case.clone(), (false, &counted)), (case, (true, &single))])
        {
            let mut score = vec![0.0; eta.len()];
            let mut weight = vec![0.0; eta.len()];
            let totals = link::derivatives(
                link,
                kind,
                &eta,
                Counts { success, failure, single, prefetcher: &Prefetcher::default() },
                &mut score,
                &mut weight,
            );
            let mut log_likelihood = 0.0;
            for i in 0..len {
                let Naive { success: (p, ln_p), failure: (q, ln_q), density, log_slope } = naive_link(link, eta[i]);
                let up = density / p;
                let down = density / q;
                log_likelihood += success[i] * ln_p + failure[i] * ln_q;
                assert_near(
                    score[i],
                    success[i] * up - failure[i] * down,
                    0.0,
                    2.0 * error * (success[i] * up + failure[i] * down),
                );
                if link != Link::Logit && kind == Information::Observed {
                    assert_near(
                        weight[i],
                        success[i] * up * (up - log_slope) + failure[i] * down * (down + log_slope),
                        1e-9,
                        if link == Link::Cloglog { 1e-15 * success[i] * up } else { 0.0 },
                    );
                } else {
                    assert_near(weight[i], (success[i] + failure[i]) * up * down, 2.0 * error, 0.0);
                }
            }
            assert_near(totals.log_likelihood, log_likelihood, 1e-13, 0.0);
            assert_near(totals.weight, weight.iter().sum(), 1e-13, 0.0);
        }
    });
}

#[test]
fn limits_about_a_predictor() {
    for_each_length(|len| {
        let mut eta = values(len, 1);
        let variance = values(len, 2);
        let mut lower = vec![9.0; padded(len)];
        let mut upper = variance.clone();
        eta[len / 2] = f64::INFINITY;
        link::widen(&eta, 2.0, &mut lower, &mut upper);
        for i in 0..len {
            let spread = if i == len / 2 { f64::NAN } else { 2.0 * variance[i].max(0.0).sqrt() };
            assert_near(lower[i], eta[i] - spread, 0.0, 0.0);
            assert_near(upper[i], eta[i] + spread, 0.0, 0.0);
        }
    });
}

#[test]
fn one_logarithm_keeps_the_digits_of_all_but_certain_rows() {
    for_each_length(|len| {
        let eta = vec![40.0; padded(len)];
        let success = weights(len).iter().map(|x| x.ceil()).collect::<Vec<_>>();
        let [failure, mut score, mut weight] = [(); 3].map(|()| vec![0.0; padded(len)]);
        let counts = Counts { success: &success, failure: &failure, single: true, prefetcher: &Prefetcher::default() };
        let totals = link::derivatives(Link::Logit, Information::Observed, &eta, counts, &mut score, &mut weight);
        assert_near(totals.log_likelihood, -(len as f64) * (-40f64).exp(), 1e-13, 0.0);
    });
}
