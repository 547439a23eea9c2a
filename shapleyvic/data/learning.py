"""Learning an encoder from blocks and the training rows."""

from dataclasses import replace

import numpy as np

from shapleyvic.data import limits
from shapleyvic.data.blocks import Block, sources_of
from shapleyvic.data.columns import Column
from shapleyvic.data.design import Design
from shapleyvic.data.encoder import Encoder, share_missing, stack
from shapleyvic.data.missing import Imputer, learn_imputer, moments
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.precedence import term_ranks
from shapleyvic.data.redundancy import Recorded, find_combinations
from shapleyvic.data.sample import Sample
from shapleyvic.data.schema import Input
from shapleyvic.errors import DataError, listing, rows_text
from shapleyvic.notes import Names, Note


def learn_encoder(
    blocks: list[Block],
    columns: dict[str, Column],
    rows: Sample,
    outcome: Outcome,
    missing: str,
    weights: str | None,
    notes: list[Note],
    as_listed: bool = False,
) -> tuple[Encoder, Design]:
    """Build the design, learn to fill it in, and leave out columns that repeat others.

    Of such columns the later go if the blocks are `as_listed` by the user, and first of all any
    that a block has `dropped` before.
    """
    dropped, blocks = [x.dropped for x in blocks], [replace(x, dropped=()) for x in blocks]
    values = {name: column.values for name, column in columns.items()}
    terms, block_of, x = _evaluate(blocks, values, rows, notes)
    owners = [blocks[at].variable for at in block_of]
    is_flag = np.array([blocks[at].is_flag for at in block_of])
    imputer = _learn_imputer(x, is_flag, block_of, rows.weights)
    absent = np.isnan(x)
    imputer.fill(x)
    sums, gram = moments(x, rows.weights, imputer.mean, imputer.scale)
    shift = sums / rows.weights.sum()
    covariance = gram / rows.weights.sum() - np.outer(shift, shift)
    centre = imputer.mean + shift * imputer.scale
    widths = np.bincount(block_of)
    firsts = np.cumsum([0, *widths[:-1]]).tolist()

    # Earlier columns stay: main effects before interactions, then the finer and the fuller.
    term_blocks = [blocks[at] for at in block_of]
    ranks = np.arange(len(terms)) if as_listed else term_ranks(term_blocks, x, absent, covariance)
    missing_counts = rows.frequencies @ absent if absent.any() else 0 * shift
    was_dropped = [at - firsts[number] in dropped[number] for at, number in enumerate(block_of)]
    n_parts = [len(block.parts) for block in term_blocks]
    keys = np.array([was_dropped, n_parts, -widths[block_of], missing_counts, ranks])
    order = np.lexsort(keys[::-1]).tolist()

    def may_be_rounded(at: int, parent: int) -> bool:
        # Far from zero, as years are, a square or a product is nearly linear and still real.
        return owners[at] != owners[parent] and len(blocks[block_of[at]].parts) == 1

    repeats = find_combinations(
        covariance,
        order,
        may_be_rounded,
        lambda at: (x[:, at] - centre[at]) / imputer.scale[at],
        Recorded(absent, rows.frequencies) if absent.any() else None,
    )
    notes += _repeat_notes(repeats, terms, owners)
    repeats |= {at: [] for at in _orphan_flags(term_blocks, repeats)}
    kept = np.array([at for at in range(len(terms)) if at not in repeats], dtype=int)
    _check_any(len(kept), notes)
    basis = _basis(covariance[np.ix_(kept, kept)], [blocks[at] for at in block_of[kept]])
    blocks = [
        replace(block, dropped=tuple(at - first for at in repeats if block_of[at] == number))
        for number, (block, first) in enumerate(zip(blocks, firsts, strict=True))
        if number in block_of[kept]
    ]
    sources: dict[str, list[str]] = {}
    for block in blocks:
        sources.setdefault(block.variable, []).extend([] if block.is_flag else block.sources)
    used = set(sources_of(blocks))
    encoder = Encoder(
        outcome,
        tuple(Input.of(column, rows.weights) for name, column in columns.items() if name in used),
        tuple(blocks),
        tuple(terms[at] for at in kept),
        tuple(owners[at] for at in kept),
        imputer.keep(kept),
        centre[kept],
        basis / imputer.scale[kept, None],
        {
            variable: share_missing(values, names, rows.weights) if names else 0.0
            for variable, names in sources.items()
        },
        missing,
        weights,
    )
    # Fill again from the kept columns alone, as new rows will be.
    x[absent] = np.nan
    return encoder, encoder.finish(x.T[kept].T if repeats else x, rows, [], notes)


def _orphan_flags(term_blocks: list[Block], repeats: dict[int, list[int]]) -> list[int]:
    """The terms that flag missing values only of columns that are left out as repeats."""
    valued = [(at, block) for at, block in enumerate(term_blocks) if not block.is_flag]
    gone = {name for at, block in valued if at in repeats for name in block.sources}
    gone -= {name for at, block in valued if at not in repeats for name in block.sources}
    return [at for at, x in enumerate(term_blocks) if x.is_flag and gone.issuperset(x.sources)]


def _check_any(n_terms: int, notes: list[Note]) -> None:
    if not n_terms:
        advice = "No predictor is left. Name columns that vary between rows."
        raise DataError(" ".join([advice, *notes[-5:]]))


def _evaluate(
    blocks: list[Block], values: dict[str, np.ndarray], rows: Sample, notes: list[Note]
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The design's term names, each term's block, and the design with its missing values."""
    _check_any(len(blocks), notes)
    dummies = [[len(part.levels or "..") - 1 for part in block.parts] for block in blocks]
    _check_size(sum(map(np.prod, dummies)), blocks, dummies, rows)
    written = [block for block in blocks if not block.choice]
    computed = [block for block in written if any(part.tree[0] == "call" for part in block.parts)]
    if computed and (rows.frequencies != 1).any():
        # Knots and scales are learnt on first use, and must see each row as often as it counts.
        repeats = rows.repeats()
        for block in computed:
            block.evaluate({name: values[name][repeats] for name in block.sources})
    evaluated = [block.evaluate(values) for block in blocks]
    terms = [name for names, _ in evaluated for name in names]
    widths = [len(names) for names, _ in evaluated]
    _check_size(len(terms), blocks, [[width] for width in widths], rows)
    if clashes := {term for term in terms if terms.count(term) > 1 or term == "Intercept"}:
        raise DataError(f"Two coefficients would be named {listing(clashes)}. Rename the column.")
    x = stack([column for _, block in evaluated for column in block], len(rows.y))
    return terms, np.repeat(np.arange(len(blocks)), widths), x


def _check_size(n_terms: int, blocks: list[Block], widths: list[list[int]], rows: Sample) -> None:
    widest = max(range(len(blocks)), key=lambda at: np.prod(widths[at]))
    remedy = limits.FEWER_VARIABLES
    if np.prod(widths[widest]) > 1:
        remedy = (
            f"Name fewer predictors, or merge levels: {blocks[widest].variable!r} has the most."
        )
    limits.check_size(n_terms, limits.MAX_TERMS, "coefficients", remedy)
    limits.check_size(n_terms * len(rows.y), limits.MAX_CELLS, "design cells", remedy)
    if n_terms + 1 >= rows.n_rows:
        raise DataError(
            f"{rows_text(rows.n_rows)} cannot estimate {n_terms + 1} coefficients. {remedy}"
        )


def _learn_imputer(
    x: np.ndarray, is_flag: np.ndarray, block_of: np.ndarray, weights: np.ndarray
) -> Imputer:
    """A flag is 0 wherever its column is seen, so it must have no say in the fill."""
    if not is_flag.any():
        return learn_imputer(x, weights, block_of)
    mean, scale, covariance = np.zeros(len(is_flag)), np.ones(len(is_flag)), np.eye(len(is_flag))
    for columns in (is_flag, ~is_flag):
        if columns.any():
            part = learn_imputer(x[:, columns], weights, block_of[columns])
            mean[columns], scale[columns] = part.mean, part.scale
            covariance[np.ix_(columns, columns)] = part.covariance
    return Imputer(mean, scale, covariance)


def _repeat_notes(repeats: dict[int, list[int]], terms: list[str], owners: list[str]) -> list[Note]:
    notes = []
    for variable in dict.fromkeys(owners[at] for at in sorted(repeats)):
        own = [at for at in sorted(repeats) if owners[at] == variable]
        parents = dict.fromkeys(owners[parent] for at in own for parent in repeats[at])
        whole = len(own) == owners.count(variable)
        text = "Left out {name}: it " + ("repeats {parents}." if parents else "is constant.")
        if whole and len(parents) > 1:
            text += " To keep it, exclude one of those."
        if list(parents) == [variable]:
            text = "Left out the term {name}: it adds nothing to the other terms of {parents}."
        lost = Names.of([variable] if whole else [terms[at] for at in own])
        notes.append(Note("left out", text, name=lost, parents=Names.of(parents)))
    return notes


def _basis(covariance: np.ndarray, blocks: list[Block]) -> np.ndarray:
    """Regress each interaction column on its main effects, and keep what they leave."""
    basis = np.eye(len(blocks))
    for at, block in enumerate(blocks):
        if len(block.parts) > 1:
            lower = [other for other in range(len(blocks)) if blocks[other].is_within(block)]
            slopes = np.linalg.solve(covariance[np.ix_(lower, lower)], covariance[lower, at])
            basis[lower, at] = -slopes
    return basis
