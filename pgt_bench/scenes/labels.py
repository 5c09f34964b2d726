"""Class labels: synonyms, hypernyms, inflection, and the labels that questions cannot use."""

import re
from collections.abc import Iterable
from functools import lru_cache


def split_labels(text: str) -> tuple[str, ...]:
    return tuple(text.strip().split(", "))


def parse_label_table(table: str) -> tuple[tuple[str, ...], ...]:
    return tuple(map(split_labels, table.strip().splitlines()))


# Each row names one class. All names in these tables are singular.
_SYNONYMS = parse_label_table("""
    sofa, couch, settee, loveseat
    armchair, sofa chair, arm chair, easy chair, lounge chair
    office chair, desk chair, swivel chair
    ottoman, footstool, pouf, footrest
    nightstand, night stand, bedside table, night table, bedside cabinet
    side table, end table
    dresser, chest of drawer, drawer, bureau
    wardrobe, armoire, closet
    cabinet, cupboard
    file cabinet, filing cabinet
    bookshelf, bookcase, book shelf, book rack
    counter, countertop, worktop
    refrigerator, fridge, refridgerator
    stove, cooker, range
    microwave, microwave oven
    washing machine, washer
    coffee maker, coffee machine, espresso machine
    range hood, cooker hood, extractor hood
    sink, washbasin, basin, wash basin
    bathtub, bath, tub, bath tub
    toilet, wc, lavatory
    faucet, tap
    trash can, trash bin, bin, garbage can, garbage bin, wastebasket, waste bin, dustbin, rubbish bin
    laundry basket, laundry hamper, hamper
    tv, television, tv set, television set
    monitor, computer monitor, computer screen
    laptop, notebook computer, laptop computer
    computer, computer tower, pc
    telephone, phone
    speaker, loudspeaker
    copier, photocopier
    picture, painting, framed picture, picture frame, artwork
    plant, potted plant, houseplant, pot plant
    rug, carpet
    pillow, cushion
    curtain, drape
    cup, mug
    pan, frying pan, skillet
    pot, cooking pot, saucepan
    teddy bear, teddy, stuffed animal
    bicycle, bike
    crib, cot
    blackboard, chalkboard
    coat rack, coatrack, coat stand, hatrack
    clothes, clothing
    stair, staircase
    pillar, column
    rail, railing, handrail
    suitcase, luggage
    hamburger, burger
    soccer ball, football
    fruit bowl, bowl of fruit
    handbag, purse
    stroller, pram, pushchair, baby carriage
    dog, puppy, bulldog
    cat, kitten
    backpack, rucksack
    toy airplane, toy plane, airplane, plane
    chessboard, chess set, chess board
    exercise bike, stationary bike
    water cooler, water dispenser
""")
# A hypernym, then classes confusable with it or each other. A shared head noun ("office chair") needs no row.
_FAMILIES = parse_label_table("""
    chair, armchair, stool, seat, seating, recliner, beanbag, wheelchair
    sofa, armchair, seat, seating, futon
    bench, seat, seating
    stool, ottoman, seat
    table, desk
    side table, nightstand
    cabinet, nightstand
    cabinet, counter
    nightstand, dresser
    counter, kitchen island, breakfast bar, vanity
    cabinet, dresser, sideboard, vanity, tv stand
    cabinet, wardrobe, locker
    shelf, bookshelf, rack, ledge, shelving
    bed, mattress, bedframe, crib, futon
    stove, oven, hob, cooktop
    microwave, toaster oven
    washing machine, dryer
    sink, vanity
    toilet, urinal, bidet
    tv, monitor, screen, display
    computer, laptop
    computer, monitor
    printer, copier, scanner
    lamp, light, chandelier, lantern, sconce
    picture, poster, photo, decoration, wall hanging, banner, sign, calendar
    board, whiteboard, blackboard
    plant, flower, tree, cactus
    rug, mat
    curtain, blind
    blanket, duvet, comforter
    towel, washcloth
    clothes, jacket, coat, shirt, bathrobe, apron, hat
    shoe, slipper, boot, sneaker
    bag, backpack, suitcase, handbag, briefcase
    box, carton, crate, container, chest, case, storage bin, toolbox, tupperware
    trash can, bucket, basket, container
    cup, glass
    bottle, jar, detergent
    kettle, teapot, pitcher, jug
    pan, pot
    plate, bowl, dish, tray
    book, notebook, magazine, binder
    paper, envelope, card
    radiator, heater, boiler, furnace
    vacuum cleaner, roomba
    toy, teddy bear, doll, dollhouse
    rail, bar, rod
    pipe, tube
    ball, basketball
    hat, helmet, cap
    radio, speaker
    machine, washing machine, dishwasher, dryer, copier, printer, coffee maker
""")
# The first class of a row implies the others, which are seldom labeled separately.
_IMPLIED_PARTS = parse_label_table("""
    bed, pillow, blanket, headboard
    sofa, pillow
    armchair, pillow
    bookshelf, book
    sink, faucet
    vanity, faucet
    bathtub, faucet, shower, shower head
    shower, faucet
    door, doorframe
    window, windowsill, ledge
    desk, drawer
    kitchen cabinet, counter
    computer, keyboard, mouse
    laptop, keyboard
    piano, keyboard
    plant, pot, vase
    wardrobe, clothes, door
    toilet, toilet paper
""")
# A class, then further names that a reply may use for it. Item generation never reads this table.
_REPLY_ALIASES = parse_label_table("""
    ladder, stepladder, step ladder
    cabinet, credenza, hutch, buffet
    barrel, cask, keg
    broom, broomstick
    candle, candlestick
    cardboard box, carton
    exercise bike, exercise bicycle, stationary bicycle, spin bike
    fire extinguisher, extinguisher
    fireplace, hearth
    kettle, teakettle
    rocking horse, toy horse
    shoe, footwear
    stroller, buggy, baby stroller
    teddy bear, stuffed bear, plush bear, stuffed toy, plush toy
    toy airplane, aeroplane, toy aeroplane, model airplane, aircraft
    toy train, model train, locomotive, train set
    traffic cone, safety cone, road cone
    trash can, trashcan, wastebin, waste basket
    treadmill, running machine
    umbrella, parasol
    wheelchair, wheel chair
    whiteboard, white board, dry erase board
""")
STRUCTURAL_LABELS = frozenset({"wall", "floor", "ceiling"})
_UNINFORMATIVE_LABELS = {"", "object", "item", "thing", "stuff", "furniture", "otherfurniture", "unlabeled", "unknown"}
_OFTEN_UNLABELED = frozenset({"light", "switch", "outlet", "vent", "detector", "alarm", "leg", "wood", "handle"})
_SUPPORT_CLASSES = split_labels(
    "table, desk, counter, island, cabinet, dresser, sideboard, nightstand, stand, vanity, shelf, bookshelf, wardrobe, "
    "bed, sofa, chair, armchair, stool, bench, ottoman, refrigerator, stove, oven, microwave, machine, piano, cart, box"
)
_CLASSES_WITH_FRONT = split_labels("sofa, armchair, chair, tv, toilet, refrigerator, stove, wardrobe, piano")
_SINGULARS = {"shelves": "shelf", "bookshelves": "bookshelf", "knives": "knife", "mice": "mouse", "people": "person"}
_IRREGULAR_PLURALS = {
    "person": "people",
    "man": "men",
    "woman": "women",
    "child": "children",
    "mouse": "mice",
    "goose": "geese",
    "foot": "feet",
    "tooth": "teeth",
    "knife": "knives",
    "leaf": "leaves",
    "bus": "buses",
    "loaf": "loaves",
    "cactus": "cacti",
    "tomato": "tomatoes",
    "potato": "potatoes",
    **{name: name for name in ("sheep", "fish", "deer", "aircraft")},
}
_CANONICAL_NAMES = {name: row[0] for row in _SYNONYMS for name in row}
KNOWN_NAMES = frozenset(_CANONICAL_NAMES).union(*_FAMILIES)
REPLY_NAMES = {alias: name for name, *aliases in _REPLY_ALIASES for alias in aliases}


def singularize(word: str) -> str:
    if word in _SINGULARS or word == "clothes" or len(word) < 3:
        return _SINGULARS.get(word, word)
    if word.endswith(("sses", "xes", "ches", "shes")):
        return word[:-2]
    if word.endswith("ies"):
        return word[:-3] + "y"
    return word[:-1] if word.endswith("s") and not word.endswith(("ss", "us", "this", "yes")) else word


def clean_label(label: str) -> str:
    """Return the label in lower case, with single spaces in place of underscores."""
    return " ".join(label.lower().replace("_", " ").split())


@lru_cache(maxsize=4096)
def normalize_words(text: str) -> str:
    """Return the text's words in lower case and the singular, without punctuation."""
    return " ".join(singularize(word) for word in re.findall(r"[^\W_]+", text.lower()))


@lru_cache(maxsize=4096)
def get_canonical_class(label: str) -> str:
    """Return the one name shared by all synonyms and plurals of `label`."""
    words = normalize_words(label)
    return _CANONICAL_NAMES.get(words, words)


def _get_head_nouns(label: str) -> set[str]:
    """Return the head nouns: "chair" for "office chair", both "stack" and "chair" for "stack of chairs"."""
    return {
        get_canonical_class(phrase.rpartition(" ")[2])
        for name in (normalize_words(label), get_canonical_class(label))
        for phrase in name.split(" of ")
    }


@lru_cache(maxsize=4096)
def _get_classes(label: str) -> frozenset[str]:
    return frozenset({get_canonical_class(label), *_get_head_nouns(label)})


@lru_cache(maxsize=4096)
def _get_related_keys(label: str) -> frozenset[str | int]:
    classes = _get_classes(label)
    return classes | {row for row, family in enumerate(_FAMILIES) if not classes.isdisjoint(family)}


@lru_cache(maxsize=4096)
def _get_implied_classes(label: str) -> frozenset[str]:
    parts = (part for parent, *parts in _IMPLIED_PARTS if parent in _get_classes(label) for part in parts)
    return frozenset(get_canonical_class(name) for name in (*parts, *normalize_words(label).split()))


def are_confusable(first: str, second: str) -> bool:
    """Return whether both labels could name one object: synonyms, plurals, parent and child, or close siblings."""
    return not _get_related_keys(first).isdisjoint(_get_related_keys(second))


def is_hypernym(label: str, other: str) -> bool:
    """Return whether `label` also names the class `other`. "Cabinet" names a wardrobe, but not the reverse."""
    general = {family[0] for family in _FAMILIES if not _get_classes(other).isdisjoint(family)}
    return get_canonical_class(label) in _get_classes(other) | general


def is_certainly_absent(label: str, present: Iterable[str]) -> bool:
    """Return whether `label` is certainly absent from a scene with the labels `present`."""
    return _get_head_nouns(label).isdisjoint(_OFTEN_UNLABELED) and not any(
        are_confusable(label, other)
        or get_canonical_class(label) in _get_implied_classes(other)
        or get_canonical_class(other) in _get_implied_classes(label)
        for other in present
    )


def is_nameable(label: str) -> bool:
    """Return False for walls, floors, ceilings and uninformative labels, but True for "ceiling fan"."""
    words = normalize_words(label)
    return words not in _UNINFORMATIVE_LABELS and words.rpartition(" ")[2] not in STRUCTURAL_LABELS


def can_support(label: str) -> bool:
    return not _get_classes(label).isdisjoint(_SUPPORT_CLASSES)


def has_space_beneath(label: str) -> bool:
    return get_canonical_class(label) != "nightstand" and not _get_classes(label).isdisjoint({"table", "desk", "bench"})


def has_clear_front(label: str) -> bool:
    return not _get_classes(label).isdisjoint(_CLASSES_WITH_FRONT)


@lru_cache(maxsize=4096)
def get_accepted_names(label: str) -> tuple[str, ...]:
    """Return the names that a reply may use: the label, a synonym, or its head noun ("table" for a coffee table)."""
    head_noun = normalize_words(label.partition(" of ")[0]).rpartition(" ")[2]
    classes = {get_canonical_class(label), get_canonical_class(head_noun)}
    synonyms = (name for name, canonical in _CANONICAL_NAMES.items() if canonical in classes)
    return tuple(sorted({normalize_words(label), *classes, *synonyms}))


def is_name_for(phrase: str, label: str) -> bool:
    """Return whether `phrase` names the class. "Wooden desk" names a desk; "desk lamp" and "bed or desk" do not."""
    words = normalize_words(phrase).split()
    suffixes = (" ".join(words[start:]) for start in range(len(words)))
    names = get_accepted_names(label)
    known = next(
        (suffix for suffix in suffixes if suffix in names or suffix in KNOWN_NAMES or suffix in REPLY_NAMES), ""
    )
    candidates = (known, REPLY_NAMES.get(known, known)) if known and "or" not in words and "/" not in phrase else ()
    return any(name in names or is_hypernym(label, name) for name in candidates)


def find_mentioned_labels(text: str, labels: Iterable[str]) -> set[str]:
    """Return the labels that a text names, in either number, as whole words."""
    words = f" {normalize_words(text)} "
    return {label for label in labels if f" {normalize_words(label)} " in words}


def is_plural(label: str) -> bool:
    head = label.partition(" of ")[0].rpartition(" ")[2]
    return head == "clothes" or singularize(head) != head


def add_article(label: str) -> str:
    if is_plural(label):
        return label
    return f"an {label}" if re.match("[aeio]|u(?!ri|ni|te|k)", label) else f"a {label}"


def pluralize(label: str) -> str:
    if label.endswith("shelf"):
        return f"{label[:-1]}ves"
    return f"{label}es" if label.endswith(("ch", "sh", "ss", "x")) else f"{label}s"


def pluralize_noun(label: str) -> str:
    """Unlike `pluralize`, on which the rooms' items depend, this handles irregular and already plural nouns."""
    prefix, space, noun = label.rpartition(" ")
    if noun in _IRREGULAR_PLURALS or is_plural(label):
        return prefix + space + _IRREGULAR_PLURALS.get(noun, noun)
    return f"{label[:-1]}ies" if label.endswith("y") and label[-2:-1] not in "aeiou" else pluralize(label)
