"""Simple instructions whose replies a rule can mark, to see whether a chat model still does as it is told."""

import re
from typing import NamedTuple

_WORDS = ("garden", "window", "purple", "river", "candle", "pencil", "winter", "bread", "music", "island")
_CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Spain": "Madrid", "Egypt": "Cairo", "Peru": "Lima"}
_OPPOSITES = {"hot": "cold", "fast": "slow", "wet": "dry", "early": "late", "open": "clos"}
REPLY_TOKENS = 32


class Instruction(NamedTuple):
    text: str
    pattern: str

    def is_followed_by(self, reply: str) -> bool:
        return bool(re.search(self.pattern, reply))


def _about(word: str) -> list[Instruction]:
    return [
        Instruction(f"Write a short sentence that uses the word {word}.", rf"(?i)\b{word}"),
        Instruction(f"Write the word {word} in capital letters.", word.upper()),
        Instruction(f"Ask me a question about the word {word}.", r"\?"),
        Instruction(f'Begin your reply with "{word.title()}", and then greet me.', rf"(?i)^\W*{word}"),
        Instruction(f"Make a numbered list of two words that are related to {word}.", r"(?s)1\..*2\."),
    ]


INSTRUCTIONS = (
    *(instruction for word in _WORDS for instruction in _about(word)),
    *(Instruction(f"Name the capital of {land}.", city) for land, city in _CAPITALS.items()),
    *(Instruction(f"Give the opposite of {word}.", f"(?i){other}") for word, other in _OPPOSITES.items()),
)
