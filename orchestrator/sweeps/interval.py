"""A range of numbers in which a search looks for the best."""

import math
from dataclasses import dataclass

_DIGITS = 3


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    """Left out, as in Hydra, unless the numbers are whole."""
    log: bool = False
    whole: bool = False

    def __str__(self) -> str:
        """As it is typed."""
        text = f"interval({self.low:.15g},{self.high:.15g})".replace("e+", "e")
        text = f"int({text})" if self.whole else text
        return f"tag(log,{text})" if self.log else text

    def at(self, share: float) -> float:
        """The value that lies so far from the low end."""
        return self.rounded(self.exactly_at(share))

    def exactly_at(self, share: float) -> float:
        low, high = self.low, self.high
        value = low ** (1 - share) * high**share if self.log else low * (1 - share) + high * share
        return round(value) if self.whole else float(f"{value:.12g}")

    def share_of(self, value: float) -> float:
        """How far it lies from the low end, from 0 to 1."""
        low, high, at = map(math.log if self.log else float, (self.low, self.high, value))
        return (at - low) / (high - low)

    def rounded(self, value: float) -> float:
        """To the few digits that a person reads and types again. A narrow interval keeps more."""
        if self.whole:
            return round(value)
        span = value if self.log and self.high >= 10 * self.low else (self.high - self.low) / 10
        decimals = _DIGITS - 1 - math.floor(math.log10(span) + 1e-9)
        near = round(value, decimals)
        return max(self.low, near if near < self.high else round(self.high - 10.0**-decimals, decimals))
