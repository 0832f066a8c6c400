"""Write the synthetic sample to scorer/data/sample. Each author fills its sentence frames with random clauses."""

import random
from pathlib import Path

from scorer.io.records import write_rows
from scorer.tracks.definitions import TRACKS, Track

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "scorer" / "data" / "sample"
ROW_COUNTS = {"train": 120, "dev": 48, "test": 48}
TOPICS = {
    "garden": ["the tomato bed", "the compost heap", "our pear tree", "the rain barrel", "the greenhouse"],
    "travel": ["the night train", "the harbour ferry", "our hostel", "the coast road", "the ticket office"],
    "kitchen": ["the sourdough", "the iron pan", "our lentil soup", "the old oven", "the spice rack"],
}
CLAIMS = ["needs more care", "was worth the wait", "works best in spring", "costs very little", "failed twice"]
FRAMES_BY_AUTHOR = {
    "human": ["Honestly, {}.", "I reckon {}, lol.", "Mum says {}!", "Ugh, {}..."],
    "chatGPT": ["Additionally, {}.", "It is worth noting that {}.", "Overall, {}."],
    "cohere": ["People agree that {}.", "Again, {}.", "One reason is that {}."],
    "davinci": ["In conclusion, {}.", "This shows that {}.", "Furthermore, {}."],
    "bloomz": ["Yes, {}.", "Answer: {}.", "So {} etc."],
    "dolly": ["Step one: {}.", "For example, {}.", "As of today, {}."],
}
# For each language: a human's frames, a machine's frames, and clauses.
LANGUAGES = {
    "german": (
        ["Naja, {}.", "Echt, {}!"],
        ["Insgesamt gilt: {}.", "Zudem gilt: {}."],
        ["der Zug ist voll", "es regnet"],
    ),
    "russian": (["Ну, {}.", "Эх, {}!"], ["Таким образом, {}.", "Кроме того, {}."], ["поезд опоздал", "суп остыл"]),
    "chinese": (["哎，{}。", "说真的，{}！"], ["总之，{}。", "此外，{}。"], ["火车晚点了", "汤凉了"]),
}


def generate_passage(rng: random.Random, author: str, source: str, sentence_count: int) -> str:
    if source in LANGUAGES:
        human, machine, clauses = LANGUAGES[source]
        author_frames, all_frames = human if author == "human" else machine, human + machine
    else:
        clauses = [f"{topic} {claim}" for topic in TOPICS[source] for claim in CLAIMS]
        author_frames, all_frames = (
            FRAMES_BY_AUTHOR[author],
            [frame for frames in FRAMES_BY_AUTHOR.values() for frame in frames],
        )
    # Authors also use each other's frames, so that no detector is perfect.
    frames = [rng.choice(author_frames if rng.random() < 0.55 else all_frames) for _ in range(sentence_count)]
    return " ".join(frame.format(rng.choice(clauses)) for frame in frames)


def generate_row(rng: random.Random, track: Track) -> dict[str, object]:
    source = rng.choice([*TOPICS, *LANGUAGES] if track.name == "a-multi" else [*TOPICS])
    machine = rng.choice([*FRAMES_BY_AUTHOR][1:])
    if track.is_boundary:
        start = generate_passage(rng, "human", source, rng.randint(0, 3)).split()
        text = " ".join([*start, generate_passage(rng, machine, source, rng.randint(3, 5))])
        return {"text": text, "label": len(start), "model": machine, "source": source}
    author = rng.choice(["human", machine] if track.is_binary else [*FRAMES_BY_AUTHOR])
    label = int(author != "human") if track.is_binary else track.classes.index(author)
    return {
        "text": generate_passage(rng, author, source, rng.randint(3, 5)),
        "label": label,
        "model": author,
        "source": source,
    }


if __name__ == "__main__":
    for track in TRACKS.values():
        first_id = 0
        for split, count in ROW_COUNTS.items():
            rng = random.Random(f"{track.name} {split}")
            rows = [{"id": first_id + index, **generate_row(rng, track)} for index in range(count)]
            write_rows(OUTPUT_DIRECTORY / track.get_data_file_names(split)[0], rows)
            first_id += count
