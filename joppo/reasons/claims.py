"""Each claim that a line of reasons can make: the ways to word it, and how to find it in any judge's text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from joppo.data.measurements import HUES
from joppo.reasons.subjects import MOODS, SETTINGS, SUBJECTS


@dataclass(frozen=True)
class Claim:
    """`pattern` finds it in a clause that does not match `unless`. A `fault` is a complaint."""

    attribute: str
    pattern: str
    phrasings: tuple[str, ...]
    fault: bool = False
    unless: str = ""


def _claim(attribute: str, pattern: str, phrasings: str, fault: bool = False, unless: str = "") -> Claim:
    return Claim(attribute, pattern, tuple(" ".join(one.split()) for one in phrasings.split("|")), fault, unless)


_LACKS = r"(?:lack\w*(?: of| in)?|little|low|poor|weak|no|not enough|needs more)"
_NOT = r"(?:not|\w+n't)(?: \w+)?"
_BEHIND = r"background|backdrop|bokeh|behind|surroundings"

# Within an attribute, a line mentions claims in this order.
CLAIMS = {
    "tilted": _claim(
        "composition",
        rf"tilt\w*|crooked|slant\w*|askew|skew\w*|lopsided|leans?|leaning|off[- ]level|{_NOT} (?:level|straight)",
        "The frame is tilted. | The whole picture leans to one side. | The camera was not level.",
        fault=True,
    ),
    "distorted": _claim(
        "composition",
        r"distort\w*|stretched|squashed|squeezed|warped|bent|bulg\w+|fisheye|out of proportion",
        "The shapes are distorted. | The picture looks warped. | Things look bent out of proportion.",
        fault=True,
    ),
    "cut_off": _claim(
        "composition",
        r"cuts? (?:\w+ ){0,2}off|cut-off|out of (?:the )?frame|(?:badly|awkwardly|poorly) (?:cropped|framed)"
        r"|too tight\w*|(?:awkward|poor|bad) (?:crop|framing)|(?:pushed|close) to the edge",
        "The subject is cut off by the frame. | The subject is pushed to the edge. | The scene is awkwardly cropped.",
        fault=True,
    ),
    "cluttered": _claim(
        "composition",
        r"clutter\w*|busy|messy|chaotic|crowded",
        "The frame is cluttered. | The scene is busy, and the eye has nowhere to rest. | The picture looks crowded.",
        fault=True,
    ),
    "symmetric": _claim(
        "composition",
        r"symmetr\w+|mirror each other",
        "The picture is nearly symmetrical. | The two halves nearly mirror each other. | Symmetry balances the frame.",
    ),
    "simple": _claim(
        "composition",
        r"simple|uncluttered|minimal\w*|(?:negative|empty|open) space",
        "The frame is simple. | The picture is uncluttered. | There is plenty of empty space.",
    ),
    **{
        side: _claim(
            "composition",
            rf"{side} of (?:the )?(?:cent(?:er|re)|middle)|(?:on|to|towards?) the {side}",
            f"The subject sits left of centre. | The interest lies towards the {side}.".replace("left", side),
        )
        for side in ("left", "right")
    },
    "centred": _claim(
        "composition",
        r"(?<!off-)(?<!off )cent(?:er|r)ed|central\w*|(?:in|near|holds) the (?:cent(?:er|re)|middle)",
        "The subject sits near the middle. | The subject is placed centrally. | One subject holds the centre.",
    ),
    "spread": _claim(
        "composition",
        r"spreads? (?:across|over)|fills? the frame",
        "The interest spreads across the frame. | The scene fills the frame.",
    ),
    "unnatural": _claim(
        "color",
        rf"unnatural\w*|unrealistic|clash\w*|false|sickly|strange|odd|wrong|{_NOT} natural",
        "The colours look unnatural. | The hues are wrong for the subject. | The colours look false.",
        fault=True,
    ),
    "cast": _claim(
        "color",
        r"cast|tint\w*|tinge\w*|(?:poor|bad|incorrect) white balance|white balance (?:is|seems|looks) off",
        "There is a strong colour cast. | One tint covers the whole picture. | Everything is tinged with one colour.",
        fault=True,
    ),
    "garish": _claim(
        "color",
        r"garish|gaudy|lurid|over-?saturated|(?:too|overly) (?:saturated|vivid|intense)",
        "The colours are oversaturated. | The colours are garish. | The hues are too intense.",
        fault=True,
    ),
    "faded": _claim(
        "color",
        rf"faded|dull|drab|muted|washed[- ]out|(?:de|under-?)saturated|lifeless|{_LACKS} (?:saturation|vibran\w+)",
        "The colours are muted. | The colours look faded. | The palette is drab.",
        fault=True,
    ),
    "monochrome": _claim(
        "color",
        r"black[- ]and[- ]white|monochrome|gr[ae]yscale",
        "The photo is in black and white. | This is a monochrome picture.",
    ),
    "vivid": _claim(
        "color",
        r"vivid|vibrant|rich|colou?rful|bold",
        "The colours are vivid. | The palette is rich. | Bold colour catches the eye.",
    ),
    **{
        hue: _claim("color", rf"{hue}s?", f"The main hue is {hue}. | There is more {hue} than any other hue.")
        for hue in HUES
        if hue != "orange"  # skin, wood and sand have this hue, and nobody calls them orange
    },
    "warm": _claim("color", r"warm\w*", "The tones are warm. | Warm tones fill the picture."),
    "cool": _claim("color", r"cool|cold", "The tones are cool. | Cool tones fill the picture."),
    "restrained": _claim("color", r"restrained|subtle|quiet", "The colours are restrained. | The palette is quiet."),
    "shaken": _claim(
        "depth_of_field",
        r"shak\w+|motion[- ]blur\w*|smear\w*|streak\w*",
        "The picture is smeared by movement. | There is motion blur.",
        fault=True,
    ),
    "misfocused": _claim(
        "depth_of_field",
        r"miss\w* (?:the )?focus|focus (?:\w+ )?miss\w+|misfocus\w*|wrong place",
        "The focus misses the subject. | The focus is in the wrong place.",
        fault=True,
    ),
    "blurred": _claim(
        "depth_of_field",
        rf"blur\w*|out[- ]of[- ]focus|unsharp|unfocused|fuzzy|(?:too|is|looks) soft|nothing is (?:\w+ )?sharp"
        rf"|{_NOT} (?:sharp|in focus)|{_LACKS} (?:sharpness|focus|clarity)",
        "The picture is blurred. | Nothing is really sharp. | The photo is out of focus.",
        fault=True,
        unless=_BEHIND,
    ),
    "noisy": _claim(
        "depth_of_field", r"nois[ey]|grain\w*", "The picture is noisy. | There is heavy grain.", fault=True
    ),
    "isolated": _claim(
        "depth_of_field",
        r"bokeh|shallow|isolat\w+|(?:soft|blur\w+|out-of-focus) background|background (?:\w+ ){0,2}(?:soft|blur\w*)",
        """A soft background sets the subject apart. | Shallow focus isolates the subject.
        | The background falls into blur.""",
    ),
    "deep": _claim(
        "depth_of_field",
        r"deep|throughout|front to back|everything is (?:sharp|in focus)",
        "The scene is clear from front to back. | The focus is deep. | Detail holds throughout the frame.",
    ),
    "sharp": _claim(
        "depth_of_field",
        r"sharp|crisp|in focus",
        "The main details are sharp. | The subject is in focus. | The details that matter are crisp.",
    ),
    "uneven": _claim(
        "lighting",
        r"uneven\w*|patchy|vignett\w+|backlit|(?:lost|hidden|falls?) in(?:to)? shadow",
        "The light is uneven. | Part of the picture is lost in shadow. | The frame is unevenly lit.",
        fault=True,
    ),
    "dark": _claim(
        "lighting",
        rf"under-?expos\w+|(?:too|very|is|looks|quite) dark|dim\w*|murky|crushed|{_LACKS} (?:light|brightness)",
        "The picture is very dark. | The photo is underexposed. | The light is too dim.",
        fault=True,
        unless=_BEHIND,
    ),
    "bright": _claim(
        "lighting",
        r"over-?expos\w+|(?:too|overly) bright|blown|burn[te]\w*|glare|washed[- ]out|clipped highlights",
        "The highlights are blown out. | The photo is overexposed. | Much of the picture is too bright.",
        fault=True,
    ),
    "harsh": _claim(
        "lighting",
        r"harsh\w*|too much contrast|contrast is too \w+",
        "The light is harsh. | The contrast is too strong. | Harsh contrast leaves few middle tones.",
        fault=True,
    ),
    "flat": _claim(
        "lighting",
        rf"flat|hazy|{_LACKS} contrast|contrast is (?:\w+ )?low",
        "The light is flat. | The picture lacks contrast. | The contrast is low.",
        fault=True,
    ),
    "low_key": _claim(
        "lighting",
        r"low[- ]key|against (?:the )?dark\w*",
        "The lit parts stand out against the dark. | The lighting is low-key.",
    ),
    "sunset": _claim("lighting", r"sunset|sunrise|golden hour|low sun", "A low sun lights the scene."),
    "night": _claim("lighting", r"night\w*", "It is a night scene."),
    "sunshine": _claim("lighting", r"sun(?:shine|light|lit|ny)", "The scene is in sunshine. | Sunlight falls on it."),
    "overcast": _claim("lighting", r"overcast|cloudy", "The day is overcast."),
    "indoor": _claim("lighting", r"indoors?|artificial|lamplight", "The light is indoor light."),
    "exposed": _claim(
        "lighting",
        r"well[- ](?:exposed|lit)|(?:good|balanced|even) (?:exposure|light\w*)|exposure is (?:good|balanced)",
        "The exposure is balanced. | The photo is well exposed. | A good exposure keeps both light and dark tones.",
    ),
}

# The overall line gives one of these verdicts. Each stands for a score.
VERDICTS = {"poor": 2.0, "weak": 2.6, "ordinary": 3.1, "good": 3.55, "excellent": 4.0}
CLAIMS |= {
    "poor": _claim("overall", "poor|bad|fails", "This is a poor photo. | The picture fails."),
    "weak": _claim("overall", "weak|mediocre|below average", "This is a weak photo. | The picture is mediocre."),
    "ordinary": _claim(
        "overall", "ordinary|(?<!below )average|fair|decent", "This is an ordinary photo. | The picture is decent."
    ),
    "good": _claim("overall", "good|pleasing|appealing", "This is a good photo. | The picture is pleasing."),
    "excellent": _claim(
        "overall", "excellent|outstanding|stunning", "This is an excellent photo. | The picture is outstanding."
    ),
}

# The content line is an opening, a subject and perhaps a setting, and then perhaps a mood.
OPENINGS = ("The photo shows", "This is a picture of", "The subject is")
NAMEABLE = tuple(dict.fromkeys([*SUBJECTS, *(subject for group in SUBJECTS.values() for subject in group)]))
for _name in (*NAMEABLE, *SETTINGS):
    _noun = re.sub("^(an?|the) ", "", _name)
    CLAIMS[_name] = Claim("content", _noun if f"{_noun}s" in NAMEABLE else f"{_noun}s?", (_name,))
CLAIMS |= {mood: Claim("content", mood, (f"The mood is {mood}.",)) for mood in MOODS}
ABOUT: dict[str, list[str]] = {}  # the claims about each attribute
for _name, _one in CLAIMS.items():
    ABOUT.setdefault(_one.attribute, []).append(_name)

_CLAUSES = re.compile(r"[.,;:!?]|\b(?:but|while|although|though|whereas|yet)\b")
_DENIED = re.compile(
    r"(?:\b(?:no|not|nothing|never|without|neither|nor|avoid\w*|free of|rather than)|n't)(?: \S+){0,3} $"
)
_PATTERNS = {name: re.compile(rf"\b(?:{claim.pattern})\b") for name, claim in CLAIMS.items()}


@lru_cache(2**14)
def read_claims(attribute: str, line: str) -> frozenset[str]:
    """The claims about an attribute that a line of English makes. One that it denies, as in "not dark", is not made."""
    found: set[str] = set()
    for clause in _CLAUSES.split(line.lower().replace("’", "'")):
        spans = dict(_matches(attribute, clause))
        # Words count once: "a field of flowers" is not also "a field".
        found |= {name for name, span in spans.items() if not any(set(span) < set(other) for other in spans.values())}
    return frozenset(found)


def _matches(attribute: str, clause: str) -> Iterator[tuple[str, range]]:
    for name in ABOUT.get(attribute, ()) if clause else ():
        if not (CLAIMS[name].unless and re.search(CLAIMS[name].unless, clause)):
            for match in _PATTERNS[name].finditer(clause):
                if not _DENIED.search(clause[: match.start()]):
                    yield name, range(*match.span())
