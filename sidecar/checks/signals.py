"""The signals that come from comparing texts: the answer with its sources, and the question with what was retrieved.

A whole batch is compared at once. A variable that is an array holds a value for each word, or for each answer.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, groupby

import numpy as np

from sidecar.checks.language import COMMON_WORDS, FUNCTION_WORDS, SAMPLE_CHARS, SAMPLE_WORDS
from sidecar.checks.subject import Subject
from sidecar.checks.tokens import Array, Tokens, WordList, Words
from sidecar.checks.words import UNSPACED, main_script, vocabulary

_CHARS_AT_ONCE = 500_000  # more take much memory, and are slower
_PASSAGE = 10  # words
_QUESTION_CHARS = 400
_SHORT = 60  # words
# Words that frame an answer and claim nothing.
_FILLER = frozenset().union(
    *(FUNCTION_WORDS[name] for name in ("English", "Spanish", "French", "German", "Portuguese")),
    vocabulary(
        "being him us may might however therefore additionally furthermore moreover meanwhile overall thus although "
        "though despite because since while whether either yet still even just only very such more most other others "
        "another some any all both each several various many into over after before during between through within "
        "without up out like including include includes first second next finally step steps following follow follows "
        "here sure hope helps note based according given provided provide provides passage passages context text "
        "article document documents source sources summary information answer question words mention mentions "
        "mentioned states stated discusses describes highlights explains suggests indicates specific s t m d l ll ve "
        "re "
        "según pasaje pasajes selon laut passagen है हैं था थे थी का की के को में से पर और ने एक यह वह भी लिए अनुसार "
        "गया जाता"
    ),
    (str(number).encode() for number in range(11)),
)
_FILLER_LIST, _COMMON_LIST = WordList(sorted(_FILLER)), WordList(COMMON_WORDS)
# The code units that are no punctuation. Pairs of them stand in for words, in the scripts that have no spaces.
_IS_LETTER = np.ones(1 << 16, bool)
for first, last in ("\0/", ":@", "[`", "{\xa0", "\u2000\u206f", "\u3000\u303f", "\uff01\uff0f", "\uff1a\uff20"):
    _IS_LETTER[ord(first) : ord(last) + 1] = False


def compare(batch: Sequence[Subject]) -> None:
    """Fill in all that needs the words of the texts. Each is split once."""
    sizes = accumulate(len(subject.answer) + len(subject.sources or subject.retrieved) for subject in batch)
    for _, part in groupby(zip(sizes, batch, strict=True), lambda each: each[0] // _CHARS_AT_ONCE):
        _compare([subject for _, subject in part])


def _compare(batch: Sequence[Subject]) -> None:
    answers = Words.split([subject.lower for subject in batch])
    evidence = Words.split([text for subject in batch for text in (subject.retrieved, subject.other_evidence)])
    is_retrieved, evidence = evidence.of & 1 == 0, evidence._replace(of=evidence.of >> 1)
    said = answers.tokens()
    counts = np.bincount(said.of, minlength=len(batch))
    opening = said.where(said.places() < SAMPLE_WORDS)
    asked = Words.split([(subject.interaction.input or "")[:SAMPLE_CHARS].lower() for subject in batch]).tokens()
    for subject, count, in_question, in_answer, novelty, match in zip(
        batch,
        counts.tolist(),
        _common_words(asked, len(batch)),
        _common_words(opening, len(batch)),
        _novelty(batch, answers, said, counts <= _SHORT, evidence),
        _retrieval_matches(batch, evidence.where(is_retrieved)),
        strict=True,
    ):
        subject.word_count, subject.common_in_question, subject.common_in_answer = count, in_question, in_answer
        subject.novelty, subject.retrieval_match = novelty if subject.sources else None, match


def _common_words(tokens: Tokens, texts: int) -> list[int]:
    listed, places = _COMMON_LIST.find(tokens)
    at, held = np.flatnonzero(listed), np.zeros((texts, len(COMMON_WORDS)), bool)
    held[tokens.of[at], places[at]] = True
    rows = np.packbits(held, axis=1, bitorder="little")
    return [int.from_bytes(row, "little") for row in rows.view(f"V{rows.shape[1]}").ravel().tolist()]


def _stem_sizes(scripts: Sequence[str]) -> Array:
    """Five letters are a stem in any language; other scripts take two or three bytes for a letter."""
    return np.array([5 if script == "Latin" else 12 for script in scripts])


def _content(words: Words, whole: Tokens, sizes: Array) -> Tokens:
    """The stems of the words that are no filler."""
    return words.where(~_FILLER_LIST.find(whole)[0]).cut(sizes).tokens()


def _distinct(tokens: Tokens, known: Sequence[Tokens], texts: int) -> tuple[Array, Array, Array]:
    """How many different ones each text has, and how many of those are not known. Then, which tokens are not."""
    first, new = tokens.look_up(*known)
    return np.bincount(tokens.of, first, texts), np.bincount(tokens.of, first & new, texts), new


def _retrieval_matches(batch: Sequence[Subject], retrieved: Words) -> list[float | None]:
    """The share of the question's words that the retrieved texts hold. A retrieval that found nothing has 0."""
    turns = [subject.interaction for subject in batch]
    questions = [turn.input[:_QUESTION_CHARS].lower() if turn.contexts and turn.input else "" for turn in turns]
    scripts = list(map(main_script, questions))
    asked, sizes = Words.split(questions), _stem_sizes(scripts)
    stems = retrieved.cut(sizes)
    # A word that is shorter than a stem keeps its ending, as in "day" and "days".
    known = stems.tokens(), stems.without_last("s").tokens()
    distinct, missing, _ = _distinct(_content(asked, asked.tokens(), sizes), known, len(batch))
    if unspaced := [at for at, script in enumerate(scripts) if script in UNSPACED]:
        characters = Tokens.characters([questions[at] for at in unspaced], 32)
        is_letter = _IS_LETTER.take(characters.hashes.view(np.int64), mode="clip")
        pairs = characters.pairs(is_letter[:-1] & is_letter[1:])
        held = Tokens.characters([batch[at].retrieved for at in unspaced], 32).pairs()
        distinct[unspaced], missing[unspaced], _ = _distinct(pairs, [held], len(unspaced))
    return [
        0.0 if turn.contexts == () else (count - lacking) / count if count else None
        for turn, count, lacking in zip(turns, distinct.tolist(), missing.tolist(), strict=True)
    ]


def _novelty(batch: Sequence[Subject], answers: Words, said: Tokens, short: Array, evidence: Words) -> list[float]:
    """Grows with the words that are not in the evidence, most when they stand together, as an invented claim's do."""
    sizes = _stem_sizes([subject.script for subject in batch])
    content = _content(answers, said, sizes)
    distinct, novel, is_novel = _distinct(content, [evidence.cut(sizes).tokens()], len(batch))
    # A short answer has few words to go by. Known words in new pairs show facts put together in a new way.
    known_pairs = evidence.where(short[evidence.of]).tokens().pairs()
    pairs, new_pairs, _ = _distinct(said.where(short[said.of]).pairs(), [known_pairs], len(batch))
    in_pairs = np.where(short, new_pairs / np.sqrt(pairs.clip(1)) / 4, 1.0)  # about what they would add to a long one
    sums = novel / np.sqrt(distinct.clip(1)) + _densest(content.of, is_novel, len(batch)) / 4 + in_pairs
    novelty = np.where(distinct, sums, 0.0)
    if unspaced := [at for at, subject in enumerate(batch) if subject.script in UNSPACED]:
        novelty[unspaced] = _novel_characters([batch[at] for at in unspaced])
    return list(novelty.tolist())


def _densest(of: Array, marked: Array, texts: int) -> Array:
    """The most marked words in any passage of each text."""
    at = np.flatnonzero(marked)
    places = at + of[at] * _PASSAGE  # so that no passage spans two texts
    most = np.zeros(texts, np.int64)
    np.maximum.at(most, of[at], np.searchsorted(places, places + _PASSAGE) - np.arange(len(at)))
    return most


def _novel_characters(batch: Sequence[Subject]) -> list[float]:
    said, evidence = _letters([subject.lower for subject in batch]), _letters([each.evidence() for each in batch])
    distinct, novel, _ = _distinct(said.pairs(said.places()[:-1] & 1 == 0), [evidence.pairs()], len(batch))
    # Half of all pairs span two words, so any rewording makes new ones: squaring the share discounts those.
    counts = zip(distinct.clip(1).tolist(), novel.tolist(), strict=True)
    return [(new / count) ** 2 * math.sqrt(min(count, 100)) for count, new in counts]


def _letters(texts: Sequence[str]) -> Tokens:
    characters = Tokens.characters(texts, 16)
    return characters.where(_IS_LETTER[characters.hashes.view(np.int64)])
