"""What a ranking comes to, in a sentence."""

from orchestrator.compare.groups import some
from orchestrator.compare.rankings import Ranking
from orchestrator.support.terminal import number


def conclusion(ranking: Ranking) -> str:
    """The first group beats another only if the interval of that probability lies above a half."""
    best, *others = ranking.entries
    score = f"{ranking.metric} {number(best.score.value)}"
    if not others:
        seeds = f"{len(best.scores)} seed{'s' * (len(best.scores) > 1)}"
        return f"There is one group, with {score} over {seeds}, and nothing to set it against."
    level = [entry.name for entry in others if not ranking.beats(best, entry).low > 0.5]
    if not level:
        rest = others[0].name if len(others) == 1 else f"all {len(others):,} other groups"
        return f"{best.name} is the best, with {score}, and it beats {rest} beyond chance."
    lead = "shares the lead" if ranking.ranks[1] == 1 else "leads"
    rivals = some(level, most=3)
    if min(len(entry.scores) for entry in ranking.entries if entry.name in (best.name, *level)) < 2:
        return f"One seed cannot tell the groups apart, though {best.name} {lead} with {score}."
    return f"The seeds cannot tell {best.name} apart from {rivals}. The first {lead} with {score}."
