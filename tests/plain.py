"""The assigners once more, as slow loops over plain numbers that share no code with the package."""

import math
from typing import NamedTuple

BACKGROUND, IGNORED = -1, -2


class Prior(NamedTuple):
    box: tuple
    x: float
    y: float
    stride: int
    valid: bool


def priors_of(priors, image=0):
    columns = priors.boxes[min(image, len(priors.boxes) - 1)], priors.centres[0], priors.strides, priors.valid[image]
    return [Prior(tuple(b), *c, int(s), v) for b, c, s, v in zip(*(x.tolist() for x in columns), strict=True)]


def area(box):
    return (box[2] - box[0]) * (box[3] - box[1])


def shared(a, b):
    return max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))


def iou(a, b):
    return shared(a, b) / (area(a) + area(b) - shared(a, b))


def centre(box):
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def distance(prior, box):
    return math.dist((prior.x, prior.y), centre(box))


def sides(prior, box):
    return prior.x - box[0], prior.y - box[1], box[2] - prior.x, box[3] - prior.y


def finish(choices, priors, regions):
    """Priors in the padding are ignored, and so is background that lies mostly in an ignore region."""
    return [
        IGNORED
        if not prior.valid
        or (choice == BACKGROUND and any(shared(prior.box, r) > area(prior.box) / 2 for r in regions))
        else choice
        for choice, prior in zip(choices, priors, strict=True)
    ]


def center_box(priors, objects, radius, ranges):
    """`objects` maps slots to boxes, and `ranges` strides to (least, most)."""
    choices = []
    for prior in priors:
        least, most = ranges[prior.stride]
        claims = [
            slot
            for slot, box in objects.items()
            if min(sides(prior, box)) > 0
            and least <= max(sides(prior, box)) <= most
            and max(abs(prior.x - centre(box)[0]), abs(prior.y - centre(box)[1])) < radius * prior.stride
        ]
        choices.append(min(claims, key=lambda slot: area(objects[slot]), default=BACKGROUND))
    return choices


def max_iou(priors, objects, positive, negative, force):
    overlap = {slot: [iou(box, prior.box) * prior.valid for prior in priors] for slot, box in objects.items()}
    forced = {}
    for slot, row in overlap.items():
        best = max(row)
        tied = [n for n, value in enumerate(row) if value > 0 and math.isclose(value, best, rel_tol=1e-4)]
        tied.sort(key=lambda n: distance(priors[n], objects[slot]))
        forced[slot] = {"all": tied, "one": tied[:1], "none": []}[force]
    choices = []
    for n in range(len(priors)):
        claims = [slot for slot in objects if n in forced[slot]] or [s for s in objects if overlap[s][n] >= positive]
        unclaimed = IGNORED if any(row[n] >= negative for row in overlap.values()) else BACKGROUND
        choices.append(max(claims, key=lambda slot: overlap[slot][n], default=unclaimed))
    return choices
