"""The subjects and settings that the built-in teacher can name."""


def _phrases(text: str) -> tuple[str, ...]:
    return tuple(" ".join(phrase.split()) for phrase in text.split(","))


# A subject that the teacher cannot tell from its neighbours is given the name of its group.
SUBJECTS = {
    "a person": _phrases(
        """a man, a woman, a child, a baby, an old person, a face, an athlete, a musician, a dancer, a cyclist,
        a worker, a soldier, a bride, a person in costume, a person seen from behind, a silhouette of a person,
        a skier, a surfer, a hiker, a person giving a talk"""
    ),
    "people": _phrases("a couple, a family, a group of people, a crowd, children, a band, people playing sport"),
    "an animal": _phrases(
        """a dog, a cat, a horse, a cow, a sheep, a goat, a pig, a deer, a rabbit, a squirrel, a rodent, a monkey,
        a bear, a panda, a fox, a wolf, a lion, a tiger, a leopard, an elephant, a giraffe, a zebra, a camel, a seal,
        a fish, a jellyfish, a frog, a lizard, a snake, a turtle, a crocodile, a crab, a snail, a spider"""
    ),
    "a bird": _phrases(
        """a small bird, a bird in flight, a bird of prey, an owl, a duck, a swan, a gull, a heron, a parrot,
        a penguin, a chicken, a pigeon, a flamingo"""
    ),
    "an insect": _phrases("a butterfly, a bee, a dragonfly, a beetle"),
    "flowers": _phrases("a flower, a rose, a sunflower, tulips, blossom, a bouquet, a field of flowers, a water lily"),
    "plants": _phrases(
        """leaves, autumn leaves, grass, a tree, trees, bare branches, palm trees, a cactus, a potted plant,
        a mushroom, berries, a garden"""
    ),
    "food": _phrases(
        """a plate of food, a cake, a dessert, bread, fruit, vegetables, a salad, meat, seafood, soup, noodles,
        a pizza, a sandwich, biscuits"""
    ),
    "a drink": _phrases("a cup of coffee, a glass, bottles"),
    "a landscape": _phrases(
        """mountains, snowy mountains, hills, a valley, a field, a forest, a desert, rocks, cliffs, a canyon, a path,
        a road, a park, snow, ice, land seen from the air"""
    ),
    "water": _phrases("the sea, waves, a beach, a coast, a lake, a river, a waterfall, a harbour, a fountain"),
    "the sky": _phrases("clouds, a sunset, a starry sky, the moon, the northern lights, lightning, a rainbow"),
    "lights": _phrases("fireworks, a fire, a candle, a lamp, neon signs, light trails, festive lights, a stage"),
    "a building": _phrases(
        """a house, a church, a temple, a castle, a tower, a lighthouse, a skyscraper, a modern building,
        an old building, ruins, a factory, a shop front, a door, a window, a wall, a stadium"""
    ),
    "a town": _phrases("a city skyline, a street, an alley, a village, rooftops, a square, a market, a bridge"),
    "an interior": _phrases(
        """a living room, a bedroom, a kitchen, a bathroom, an office, a restaurant, a shop, a hall, a corridor,
        a staircase, a station, a library, a classroom, the inside of a church, a ceiling, a tunnel"""
    ),
    "a vehicle": _phrases(
        "a car, a racing car, a truck, a bus, a train, a motorcycle, a bicycle, a boat, a ship, an aircraft"
    ),
    "an artwork": _phrases("a statue, a painting, a drawing, graffiti, an abstract pattern"),
    "an object": _phrases(
        """a toy, a doll, a book, a sign, printed text, a screen, a computer, a phone, a camera, a clock, a machine,
        tools, a musical instrument, a chair, a table, a vase, jewellery, shoes, clothes, a bag, a box, a flag,
        a fence, a hand, drops of water, a balloon, a fairground ride, decorations, stationery"""
    ),
}
SETTINGS = _phrases(
    """indoors, in a street, in a city, in a field, in a forest, in a garden, in the mountains, on a beach,
    by the water, under water, in the snow, on the grass, on a branch, on a table, on a stage, on a sports ground,
    against the sky, against a plain background, against a dark background"""
)
TIMES = _phrases("at night, at sunset, in fog")
SETTINGS += TIMES
# These subjects are settings themselves, so only a time can follow them.
PLACES = {
    *("a garden", "a stage", "a table", "grass"),
    *(
        one
        for group in ("a landscape", "water", "the sky", "a town", "an interior")
        for one in (group, *SUBJECTS[group])
    ),
}
MOODS = _phrases("calm, cheerful, lively, gloomy, dramatic, mysterious, playful, lonely")
