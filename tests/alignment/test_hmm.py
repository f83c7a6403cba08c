import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unchoir.engine.guides.alignment import hmm
from unchoir.engine.guides.alignment.hmm import UNFINISHED_PROBABILITY, Anchor, LeftToRightHmm, Step


def run_dense_forward_backward(steps, emissions):
    """Return the score and posteriors of `emissions`, using the dense transition matrix of `steps`."""
    state_steps = np.repeat(np.arange(len(steps)), [step.state_count for step in steps])
    start_states = np.searchsorted(state_steps, np.arange(len(steps)))

    def get_entry_probabilities(index):
        if index == len(steps):
            return np.zeros(len(state_steps))
        step = steps[index]
        row = (1 - step.skip) * np.eye(len(state_steps))[
            start_states[index]
        ] + step.skip * get_entry_probabilities(index + 1)
        if not step.bypass:
            return row
        target = next(later for later in range(index + 1, len(steps)) if steps[later].rejoins)
        return (1 - step.bypass) * row + step.bypass * get_entry_probabilities(target)

    jump = sum(step.jump_in * get_entry_probabilities(position) for position, step in enumerate(steps))
    transitions = np.zeros((len(state_steps), len(state_steps)))
    for state, position in enumerate(state_steps):
        step = steps[position]
        is_last = state == start_states[position] + step.state_count - 1
        successors = (
            (1 - step.jump_out) * get_entry_probabilities(position + 1) + step.jump_out * jump
            if is_last
            else np.eye(len(state_steps))[state + 1]
        )
        transitions[state] = successors * step.state_count / step.mean_frame_count
        transitions[state, state] += 1 - step.state_count / step.mean_frame_count
    likelihoods = np.array(
        [emissions[:, steps[position].columns].prod(axis=1, dtype=float) for position in state_steps]
    ).T
    alphas = [(get_entry_probabilities(0) + jump) * likelihoods[0]]
    betas = [np.where(state_steps == len(steps) - 1, 1, UNFINISHED_PROBABILITY)]
    for frame in range(1, len(likelihoods)):
        alphas.append(alphas[-1] @ transitions * likelihoods[frame])
        betas.append(transitions @ (betas[-1] * likelihoods[-frame]))
    joint = np.array(alphas) * betas[::-1]
    columns = np.array([steps[position].columns[0] for position in state_steps])
    return np.log(joint[0].sum()), joint @ np.eye(columns.max() + 1)[columns] / joint[0].sum()


def make_random_emissions(rng, frame_count, spread=0.5):
    emissions = np.exp(rng.normal(0, spread, (frame_count, 6))).astype(np.float32)
    emissions[:, 0] = 1
    return emissions


@pytest.mark.parametrize("seed", range(4))
def test_decode_several_blocks_matches_dense_algorithm(seed):
    rng = np.random.default_rng(seed)
    steps = [
        Step(
            tuple(rng.integers(1, 6, rng.integers(1, 3))),
            mean_frame_count=rng.uniform(5, 40),
            state_count=int(rng.integers(1, 4)),
            skip=rng.choice([0, 0.5]) * (position < 11),
            jump_out=rng.choice([0, 0.1]),
            jump_in=rng.choice([0, 0.2]),
            bypass=0.3 * (position in (2, 5)) * (seed % 2),
            rejoins=position in (2, 5, 9),
        )
        for position in range(12)
    ]
    emissions = make_random_emissions(rng, 2 * hmm.BLOCK_FRAME_COUNT + 5)
    score, posteriors = run_dense_forward_backward(steps, emissions)
    decoding = LeftToRightHmm(steps).decode(emissions)
    assert decoding.score == pytest.approx(score)
    np.testing.assert_allclose(decoding.posteriors, posteriors, atol=1e-3)


def test_decode_narrow_band_tracks_long_sequence(monkeypatch):
    monkeypatch.setattr(hmm, "BAND_STATE_COUNT", 200)
    expected_steps = np.arange(600).repeat(8)
    emissions = np.where(np.eye(6)[1 + expected_steps % 5], 3, 0.3).astype(np.float32)
    emissions[:, 0] = 1
    decoding = LeftToRightHmm([Step((1 + position % 5,), 8, 2) for position in range(600)]).decode(emissions)
    assert (decoding.steps == expected_steps).all()


@given(
    st.lists(
        st.tuples(st.integers(1, 3), st.booleans(), st.none() | st.floats(0, 400)), min_size=1, max_size=60
    ),
    st.integers(1, 400),
)
def test_decode_arbitrary_anchors_gives_valid_posteriors(rows, frame_count):
    steps = [
        Step(
            (1 + position % 5,),
            4,
            state_count,
            0.5 * is_optional,
            anchor=None if anchor_frame is None else Anchor(anchor_frame, 0.5),
        )
        for position, (state_count, is_optional, anchor_frame) in enumerate(rows)
    ]
    decoding = LeftToRightHmm([Step((0,), 10, skip=0.1), *steps]).decode(
        make_random_emissions(np.random.default_rng(0), frame_count, 3)
    )
    assert np.isfinite(decoding.score)
    assert (np.diff(decoding.steps) >= 0).all()
    np.testing.assert_allclose(decoding.posteriors.sum(axis=1, dtype=float), 1, atol=0.01)
