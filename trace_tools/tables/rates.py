"""The unit of a price or a carbon intensity, from text such as `EUR/MWh` or `co2_lbs_per_mwh`."""

import re
from dataclasses import dataclass
from typing import Literal

from trace_tools.tables.shape import words

Kind = Literal["price", "carbon"]
ENERGY_KWH = {"wh": 1e-3, "kwh": 1, "mwh": 1e3, "gwh": 1e6, "mj": 1 / 3.6, "gj": 1e3 / 3.6}
MASS_G = {"g": 1, "gram": 1, "kg": 1e3, "t": 1e6, "tonne": 1e6, "lb": 453.59237, "pound": 453.59237}
MILLS = "mills?"  # thousandths, where the other small coins are hundredths
COINS = re.compile(
    f"c|ct|cts|(?:euro|us)?cents?|centimes?|centavos?|p|pence|paise|[øöo]re|rp|rappen|{MILLS}"
)
CURRENCY = re.compile("usd|eur|euros?|gbp|chf|cad|aud|nzd|sek|nok|dkk|pln|jpy|cny|inr|sgd|dollars?")
SIGNS = {"€": " eur ", "$": " usd ", "£": " gbp ", "¢": " ct "}
PRICE = re.compile(r"(?i)pri[cs]|preis|prix|precio|lmp|tariff|cost")
CARBON = re.compile(r"(?i)carbon|co[2₂]|intensity|emission|moer")


@dataclass(frozen=True)
class Rate:
    """A value in the unit `name`, times `factor`, is whole money or grams for a kWh."""

    name: str
    factor: float
    kind: Kind | None
    vague: bool = False  # it names the energy, but no money that dcsim knows


def kind_of(text: str) -> Kind | None:
    return "price" if PRICE.search(text) else "carbon" if CARBON.search(text) else None


def likely_units(text: str) -> list[str]:
    """Return what to suggest for a text whose own unit is unknown."""
    if kind_of(text) != "carbon":
        return ["EUR/MWh", "ct/kWh", *([] if kind_of(text) else ["g/kWh"])]
    hints = {"lb/MWh": "lb|pound|moer", "t/MWh": "ton", "kg/MWh": "kg|mwh", "g/kWh": "kwh"}
    return sorted(hints, key=lambda unit: not re.search(hints[unit], text.lower()))


def parse_rate(text: str) -> Rate | None:
    """Return None if the text names no unit. Raise ValueError if it names half of one."""
    spelt = text.translate(str.maketrans(SIGNS))
    spelt = re.sub("(?i)(?:per)?[kmg]wh", lambda unit: f" {unit[0][-3:].lower()}", spelt)
    parts = [
        re.sub("(?:(?<=lb)s|(?<=gram|onne|ound)s)?(?:co2.*)?$", "", word) for word in words(spelt)
    ]
    energy = next((word for word in parts if word in ENERGY_KWH), None)
    kind = kind_of(text)
    mass = next((word for word in parts if word in MASS_G and kind != "price"), None)
    coin = next((w for w in parts if COINS.fullmatch(w) and (energy or (kind and w[1:]))), None)
    money = coin or next((word.upper() for word in parts if CURRENCY.fullmatch(word)), None)
    if not energy and (
        re.search(r"/|(?i:(?<![a-z])per(?![a-z]))", text) or (kind and mass and mass != "g")
    ):
        raise ValueError(text)
    # WattTime's MOER is in pounds for a MWh, and says so nowhere.
    if kind == "carbon" and not mass and (energy not in (None, "kwh") or "moer" in parts):
        raise ValueError(text)
    per = (energy or "kwh").upper().replace("H", "h").replace("K", "k")
    size = ENERGY_KWH[energy or "kwh"]
    if mass and (energy or kind):
        return Rate(f"{mass}/{per}", MASS_G[mass] / size, "carbon")
    if energy or coin:
        name = f"{money}/{per}" if money else f"per {per}"
        worth = 1 if not coin else 0.001 if re.fullmatch(MILLS, coin) else 0.01
        return Rate(name, worth / size, "price" if money else kind, vague=not money)
    return None
