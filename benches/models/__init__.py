"""Benchmarks of the models beyond the plain binary fit. Each module holds one model's data, calls and peers."""

from benches.models import absorbed, matched, outcomes, penalised

CONTESTS = penalised.CONTESTS | absorbed.CONTESTS | matched.CONTESTS | outcomes.CONTESTS
