"""After a change to the tags or the dishes, run ``python -m stepseg.lifelog.embed_prompts``."""

from stepseg.lifelog.food.recognise import meal_sentences
from stepseg.lifelog.networks.encoder import ImageTextEncoder
from stepseg.lifelog.networks.prompts import DATA
from stepseg.lifelog.networks.tags import tag_sentences
from stepseg.lifelog.networks.vectors import pack

if __name__ == "__main__":
    encoder = ImageTextEncoder()
    for name, sentences in (("tags", list(tag_sentences().values())), ("meals", meal_sentences())):
        (DATA / f"{name}.bin").write_bytes(b"".join(map(pack, encoder.embed_texts(sentences))))
