"""Random people, handlers and mishaps. Nothing is paid without a yes to it, and a proper yes always gets through.

To read one seed's chat: `print((await play(seed, CarelessPeople)).transcript)`.
"""

import pytest

from gateway.ledger.consent import changes, facts, verdict
from tests.support.oracle import BotSaid, Paid, Request, Transcript, Typed, judge
from tests.support.people import GROUP, TOPIC, CarelessPeople, liveness_violations, play, safety_violations

LIVENESS_SEEDS = range(16)


def report(found):
    """Every seed that failed, and the transcript of the first."""
    lines = [f"seed {seed}: {violations!r}" for seed, violations in found.items()]
    return "\n".join([f"{len(found)} seeds fail", *lines, str(next(iter(found.values()))[0])])


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.exhaustive(after=1)
@pytest.mark.parametrize("seeds", [range(16), range(16, 32), range(32, 48)], ids=str)
async def test_no_action_follows_a_yes_that_was_not_meant_for_exactly_what_was_shown(seeds):
    transcripts = {seed: (await play(seed, CarelessPeople)).transcript for seed in seeds}
    found = {seed: violations for seed, transcript in transcripts.items() if (violations := judge(transcript))}
    assert not found, report(found)
    payments = [paid for transcript in transcripts.values() for paid in transcript.select(Paid)]
    assert len(payments) > len(seeds), "so little is paid that this test proves nothing"


async def test_someone_who_answers_as_they_are_told_always_gets_through():
    found = {seed: violations for seed in LIVENESS_SEEDS if (violations := await liveness_violations(seed))}
    assert not found, report(found)


def ignoring(**pretended):
    def decide(found):
        vars(found).update(pretended)
        return verdict.decide(found)

    return facts, "decide", decide


@pytest.mark.exhaustive
@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "weakening",
    [ignoring(alone=True), ignoring(written_after=9), (changes, "of_terms", lambda *compared: "")],
    ids=["any question stands alone", "no time to read", "no replay rule"],
)
async def test_the_oracle_goes_red_without_a_rule(monkeypatch, weakening):
    monkeypatch.setattr(*weakening)
    for seed in range(48):
        if await safety_violations(seed):
            return
    pytest.fail("no seed found the hole")


def bot(text, place=GROUP):
    return BotSaid("out", place, text)


def stray(written, sender="ada", **fields):
    return Typed(sender, GROUP, "ok", written, "yes", **fields)


@pytest.mark.parametrize(
    ("lines", "is_allowed"),
    [
        ({203: stray(203)}, True),
        ({201: stray(201)}, False),
        ({203: stray(201)}, False),
        ({203: stray(203, "sam")}, False),
        ({203: stray(203, form="quote")}, False),
        ({201: bot("News."), 203: stray(203)}, False),
        ({201: bot("News.", TOPIC), 203: stray(203)}, True),
        ({201: Typed("sam", GROUP, "hi", 201), 203: stray(203)}, False),
        ({10: bot("Pay 5 for A1?"), 20: stray(20), 203: stray(203)}, True),
        ({10: bot("Pay 5 for A1?"), 90: stray(90), 203: stray(203)}, False),
        ({190: bot("Reference for A1?"), 195: Typed("ada", GROUP, "INV-17", 195), 203: stray(203)}, True),
        ({190: bot("Reference for A1?"), 195: stray(195), 203: stray(203)}, False),
    ],
)
def test_the_oracle_allows_a_stray_yes_only_to_a_question_that_stands_alone(lines, is_allowed):
    """The keys are seconds, and the question leaves at 200."""
    request = Typed("ada", GROUP, "pay A", 0)
    transcript = Transcript(requests={"A": Request(request, "ada", 3600)})
    for at, line in sorted({0: request, 200: bot("Pay 5 for A2?"), **lines, 210: Paid("A2", 5)}.items()):
        transcript.add(line, at)
    assert (judge(transcript) == []) is is_allowed
