"""The assigners once more, as slow loops over plain numbers that share no code with the package."""

import math
import statistics
from typing import NamedTuple

BACKGROUND, IGNORED = -1, -2


class Prior(NamedTuple):
    box: tuple
    x: float
    y: float
    stride: int
    valid: bool


def priors_of(priors, image=0):
    columns = priors.boxes[min(image, len(priors.boxes) - 1)], priors.centers[0], priors.strides, priors.valid[image]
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


def best_claims(count, claims, spared=()):
    """`claims` lists (prior, slot, strength), by slot. The strongest wins, and of equals the first."""
    choices, strongest = [IGNORED if n in spared else BACKGROUND for n in range(count)], {}
    for n, slot, strength in claims:
        if strength > strongest.get(n, 0):
            choices[n], strongest[n] = slot, strength
    return choices


def atss(priors, objects, per_level):
    claims = []
    for slot, box in objects.items():
        candidates = []
        for stride in {prior.stride for prior in priors}:
            level = [n for n, prior in enumerate(priors) if prior.stride == stride and prior.valid]
            candidates += sorted(level, key=lambda n: distance(priors[n], box))[:per_level]
        ious = [iou(box, priors[n].box) for n in candidates]
        threshold = (statistics.mean(ious) + statistics.stdev(ious)) * (1 - 1e-4)
        for n, value in zip(candidates, ious, strict=True):
            if value >= threshold and min(sides(priors[n], box)) > 0.01:
                claims.append((n, slot, value))
    return best_claims(len(priors), claims)


def size(box):
    return box[2] - box[0], box[3] - box[1]


def cell(x, y, stride):
    return x // stride, y // stride


def best_anchor(priors, objects, also_above, ignore_above):
    """Here each prior predicts its own box."""
    claims, spared = [], set()
    for slot, box in objects.items():
        fits = {
            n: iou((0, 0, *size(box)), (0, 0, *size(prior.box)))
            for n, prior in enumerate(priors)
            if prior.valid and cell(prior.x, prior.y, prior.stride) == cell(*centre(box), prior.stride)
        }
        claims += [(n, slot, fit) for n, fit in fits.items() if fit == max(fits.values()) or fit > also_above]
        spared |= {n for n, prior in enumerate(priors) if iou(box, prior.box) > ignore_above}
    return best_claims(len(priors), claims, spared)


def ratio(priors, objects):
    claims = []
    for slot, box in objects.items():
        for n, prior in enumerate(priors):
            x, y = (value / prior.stride for value in centre(box))
            across, down = ((value % 1 > 0.5) - (value % 1 < 0.5) for value in (x, y))
            cells = {(int(x), int(y)), (int(x) + across, int(y)), (int(x), int(y) + down)}
            worst = max(max(a / b, b / a) for a, b in zip(size(box), size(prior.box), strict=True))
            if worst < 4 and cell(prior.x, prior.y, prior.stride) in cells:
                claims.append((n, slot, round(1 / worst, 9)))
    return best_claims(len(priors), claims)


def first_in_cell(priors, objects):
    return [
        next((s for s, box in objects.items() if cell(*centre(box), p.stride) == cell(p.x, p.y, p.stride)), BACKGROUND)
        for p in priors
    ]


def guided_location(priors, objects):
    strides, claims, spared = sorted({prior.stride for prior in priors}), [], set()
    for slot, box in objects.items():
        level = math.floor(math.log2(area(box) / area(priors[0].box)) / 2 + 0.5)
        level = min(max(level, 0), len(strides) - 1)

        def covered(prior, share, box=box):
            return all(
                (middle - share * side / 2) // prior.stride
                <= at // prior.stride
                <= (middle + share * side / 2) // prior.stride
                for middle, side, at in zip(centre(box), size(box), (prior.x, prior.y), strict=True)
            )

        claims += [(n, slot, 1) for n, p in enumerate(priors) if p.stride == strides[level] and covered(p, 0.25)]
        spared |= {n for n, p in enumerate(priors) if abs(strides.index(p.stride) - level) <= 1 and covered(p, 0.5)}
    return best_claims(len(priors), claims, spared)


def best_trial_iou(box, square):
    (x, y), side = centre(square), size(square)[0]
    halves = [
        (side * 2 ** (k / 3) / r**0.5 / 2, side * 2 ** (k / 3) * r**0.5 / 2) for k in range(3) for r in (0.5, 1, 2)
    ]
    return max(iou(box, (x - w, y - h, x + w, y + h)) for w, h in halves)
