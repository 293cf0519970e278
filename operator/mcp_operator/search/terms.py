"""Splits text into the terms that are indexed and searched for. SQLite's tokenizer then stems them."""

import re
import unicodedata
from collections import Counter

# Han, hiragana, katakana and hangul. SQLite's tokenizers take a whole run of these as one word.
_CJK = "\u3005\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U000323af"
_RUN = re.compile(f"([{_CJK}]+)|([^\\W_{_CJK}]+)")
_CAMEL_CASE_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")

# English words that say how a request is phrased, not what it is about.
_STOP_WORDS = frozenset(
    """
    a able about above after again against all also am an and any are as at be because been before being below
    between both but by can could d did do does doing don during each for from further give had has have having he
    hello help her here hey hi him his how i if in into is it its itself just know let like ll looking m may me
    might more most must my myself need no nor not now of on once only onto or other our ours out over own please
    provide re s same shall she should so some such t tell than thank thanks that the their them then there these
    they this those through to too trying under until up us use using ve very via want was we were what when where
    which while who whom whose why will with within would you your yours yourself
    """.split()  # noqa: SIM905
)


def terms(text: str) -> list[str]:
    """Lower-case words, the parts of camelCase words, and each character and pair of characters of CJK text."""
    found: list[str] = []
    for cjk, word in _RUN.findall(unicodedata.normalize("NFKC", text)):
        if cjk:
            found += cjk
            found += [cjk[start : start + 2] for start in range(len(cjk) - 1)]
            continue
        found.append(lower := word.lower())
        # Both `GitHub` and `git hub`: a query may spell it either way.
        if lower != word and word.isascii() and len(parts := _CAMEL_CASE_PART.findall(word)) > 1:
            found += map(str.lower, parts)
    return found


def query_terms(query: str) -> list[str]:
    """The terms to search for. Stop words count only in a query that has nothing else, and a repeated term twice."""
    found = terms(query)
    counts = Counter([term for term in found if term not in _STOP_WORDS] or found)
    return [term for term, count in counts.items() for _ in range(min(count, 2))]
