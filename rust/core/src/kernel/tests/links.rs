//! Logarithms and links.

use super::*;

#[test]
fn logarithms() {
    for_each_length(|len| {
        let mut x: Vec<f64> = values(len, 1).iter().map(|x| (700.0 * x.powi(9)).exp()).collect();
        x[len / 2] = [0.0, -1.0, 1e-310, f64::INFINITY, f64::NAN, 1.0, f64::MAX][len % 7];
        let mut got = x.clone();
        math::ln_in_place(&mut got);
        got.into_iter().zip(x).for_each(|(got, x)| assert_near(got, x.ln(), 5e-16, 0.0));
    });
}

/// The probability, its logarithm and the density.
fn naive_link(link: Link, eta: f64) -> (f64, f64, f64) {
    let cdf = |x: f64| match link {
        Link::Logit => 1.0 / (1.0 + (-x).exp()),
        Link::Probit => libm::erfc(-x / 2f64.sqrt()) / 2.0,
    };
    let density = if link == Link::Logit {
        cdf(eta) * cdf(-eta)
    } else {
        (-eta * eta / 2.0).exp() / std::f64::consts::TAU.sqrt()
    };
    (cdf(eta), if eta > 0.0 { (-cdf(-eta)).ln_1p() } else { cdf(eta).ln() }, density)
}

/// Each link with linear predictors out to its far tails, and the relative error to which the twin knows them there.
fn predictors(len: usize) -> [(Link, Vec<f64>, f64); 2] {
    let spread = |max_abs: f64| values(len, 1).iter().map(|x| max_abs * x.powi(5)).collect();
    [(Link::Logit, spread(700.0), 2e-15), (Link::Probit, spread(35.0), 1e-12)]
}

#[test]
fn curves_keep_their_relative_accuracy_in_the_tails() {
    for_each_length(|len| {
        for (link, eta, error) in predictors(len) {
            for curve in
                [Curve::Probability, Curve::LogProbability, Curve::Density, Curve::Odds, Curve::Bend, Curve::Logit]
            {
                let mut got = vec![0.0; eta.len()];
                link::curve(link, curve, &eta, &Prefetcher::default(), &mut got);
                for (got, &eta) in got.into_iter().zip(&eta) {
                    let ((p, ln_p, density), (q, ln_q, _)) = (naive_link(link, eta), naive_link(link, -eta));
                    let (want, slack) = match curve {
                        Curve::Probability => (p, 0.0),
                        Curve::LogProbability => (ln_p, 0.0),
                        Curve::Density => (density, 0.0),
                        Curve::Odds => (p / q, 0.0),
                        Curve::Bend => (density * if link == Link::Logit { q - p } else { -eta }, 1e-15 * density),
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
        for link in [Link::Logit, Link::Probit] {
            let (eta, mut got) = ([f64::NEG_INFINITY, f64::INFINITY, f64::NAN, -1e300, 1e300, 0.0, 0.0, 0.0], [0.0; 8]);
            link::curve(link, Curve::Probability, &eta, &Prefetcher::default(), &mut got);
            got.into_iter()
                .zip([0.0, 1.0, f64::NAN, 0.0, 1.0, 0.5])
                .for_each(|(got, want)| assert_near(got, want, 1e-15, 0.0));
        }
    });
}

#[test]
fn derivatives_of_the_likelihood() {
    for_each_length(|len| {
        let counted: [Vec<f64>; 2] = [weights(len), values(len, 3).iter().map(|x| x.max(0.0)).collect()];
        let trial = |side: f64| values(len, 3).iter().map(|x| f64::from(x * side > 0.1)).collect();
        let (single, kinds) = ([1.0, -1.0].map(trial), [Information::Expected, Information::Observed]);
        let cases = predictors(len).into_iter().flat_map(|case| kinds.map(|kind| (case.clone(), kind)));
        for (((link, eta, error), kind), (single, [success, failure])) in
            cases.flat_map(|case| [(case.clone(), (false, &counted)), (case, (true, &single))])
        {
            let (mut score, mut weight) = (vec![0.0; eta.len()], vec![0.0; eta.len()]);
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
                let ((p, ln_p, density), (q, ln_q, _)) = (naive_link(link, eta[i]), naive_link(link, -eta[i]));
                let (up, down) = (density / p, density / q);
                log_likelihood += success[i] * ln_p + failure[i] * ln_q;
                assert_near(
                    score[i],
                    success[i] * up - failure[i] * down,
                    0.0,
                    2.0 * error * (success[i] * up + failure[i] * down),
                );
                if link == Link::Probit && kind == Information::Observed {
                    assert_near(
                        weight[i],
                        success[i] * up * (up + eta[i]) + failure[i] * down * (down - eta[i]),
                        1e-9,
                        0.0,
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
        let (mut eta, variance) = (values(len, 1), values(len, 2));
        let (mut lower, mut upper) = (vec![9.0; padded(len)], variance.clone());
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
        let (eta, success) = (vec![40.0; padded(len)], weights(len).iter().map(|x| x.ceil()).collect::<Vec<_>>());
        let [failure, mut score, mut weight] = [(); 3].map(|()| vec![0.0; padded(len)]);
        let counts = Counts { success: &success, failure: &failure, single: true, prefetcher: &Prefetcher::default() };
        let totals = link::derivatives(Link::Logit, Information::Observed, &eta, counts, &mut score, &mut weight);
        assert_near(totals.log_likelihood, -(len as f64) * (-40f64).exp(), 1e-13, 0.0);
    });
}
