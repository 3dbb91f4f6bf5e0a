"""The fields of a fit with absorbed effects. They grow with the levels, and never with their square."""

from __future__ import annotations

from .. import _core
from ..records.absorbed import AbsorbedRecord, effect_variables
from .format2 import encoding_fields, read_encoding, record_around, record_fields, restore_estimate
from .model_file import Fields


def absorbed_fields(record: AbsorbedRecord) -> Fields:
    absorbed = record.absorbed
    layout, floats, integers = absorbed.save(record.encoding.problem({}, record.method.link))
    labels = [
        [{"kind": kind, "numbers": numbers, "text": text} for kind, numbers, text in absorbed.labels(place)]
        for place in range(len(record.spec.effects))
    ]
    effects = {"labels": labels, **layout, "floats": floats, "integers": integers}
    shared = {**encoding_fields(record.encoding), **record_fields(record)}
    return {**shared, "bias_correction": record.bias_correction, "effects": effects}


def read_absorbed(fields: Fields, threads: int) -> AbsorbedRecord:
    encoding = read_encoding(fields)
    effects = fields["effects"]
    labels = [
        [(variable["kind"], variable["numbers"], variable["text"]) for variable in effect]
        for effect in effects["labels"]
    ]
    layout = {name: effects[name] for name in ("partitions", "separating", "null_vectors", "inestimable")}
    problem, absorbed = _core.Absorbed.restore(
        encoding.problem({}, fields["estimate"]["link"]),
        effect_variables(encoding),
        labels,
        (layout, effects["floats"], effects["integers"]),
    )
    record = record_around(restore_estimate(fields["estimate"], problem, threads), fields, encoding)
    return AbsorbedRecord.around(record, absorbed, bool(fields["bias_correction"]))
