"""The real pretrained models, which download on first use."""

import json
import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist

from stepseg._utils.arrays import normalise_rows
from stepseg._utils.optional_dependencies import load_pretrained
from stepseg.lifelog.food.recognise import meal_sentences
from stepseg.lifelog.networks.encoder import LOGIT_BIAS, LOGIT_SCALE, MODEL
from stepseg.lifelog.networks.merging import REGISTERS, _members, first_attention, merge_tokens
from stepseg.lifelog.networks.models import Models
from stepseg.lifelog.networks.prompts import stored_vectors
from stepseg.lifelog.networks.tags import tag_sentences


@pytest.fixture(scope="module")
def models():
    return Models()


@pytest.fixture
def real(album, models):
    album.models = models
    return album


def test_the_integer_graphs_agree_with_transformers(models):
    torch = pytest.importorskip("torch", reason="needs the video extra")
    transformers = pytest.importorskip("transformers", reason="needs the video extra")
    from sklearn.datasets import load_sample_image

    image, text = Image.fromarray(load_sample_image("china.jpg")), "a pagoda by a lake."
    tokenizer = load_pretrained(transformers.AutoTokenizer.from_pretrained, MODEL)
    with torch.inference_mode():
        output = load_pretrained(transformers.AutoModel.from_pretrained, MODEL)(
            tokenizer([text], padding="max_length", max_length=64, return_tensors="pt").input_ids,
            **load_pretrained(transformers.SiglipImageProcessorPil.from_pretrained, MODEL)(
                image, return_tensors="pt"
            ),
        )
    encoder, expected = models.pictures, output.image_embeds[0].numpy()
    picture, words = encoder.embed_image(image), encoder.embed_texts([text])[0]
    assert picture @ expected > 0.97
    assert words @ output.text_embeds[0].numpy() > 0.995
    log_odds = LOGIT_SCALE * picture @ words + LOGIT_BIAS
    assert log_odds == pytest.approx(output.logits_per_text.item(), abs=1)
    for odd in (text, "  Two\tCAFÉS, 12.50 € 🍕 <b>東京</b>", "word " * 80):
        padded = tokenizer(odd.lower(), padding="max_length", truncation=True, max_length=64)
        assert encoder.token_ids(odd) == padded.input_ids
    assert encoder.embed_image(image, merge=False) @ expected > 0.99


def test_the_stored_vectors_belong_to_their_sentences(models):
    for name, sentences in (("tags", list(tag_sentences().values())), ("meals", meal_sentences())):
        assert len(stored_vectors(name)) == len(sentences)
        fresh = models.pictures.embed_texts(sentences[::-79])
        assert (fresh * stored_vectors(name)[::-79]).sum(axis=1).min() > 0.995


def test_a_query_that_is_a_tag_loads_no_model(album):
    album.add("a.jpg")
    album.index()
    album.models = Models()
    assert album.found("the train") == ["a.jpg"]
    assert "pictures" not in vars(album.models)


def test_a_blank_picture_has_a_vector(models):
    vector = models.pictures.embed_image(Image.new("RGB", (1, 1)))
    np.testing.assert_allclose(vector, normalise_rows(vector), atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("size", [(1, 1), (16, 16), (16, 470), (470, 16), (4000, 135)])
def test_pictures_of_any_shape_pass_through_ocr(models, size):
    assert models.ocr.read(Image.new("RGB", size)) == ""


def test_captions_match_by_meaning_and_signs_are_read(real):
    sign = Image.new("RGB", (320, 160), "white")
    ImageDraw.Draw(sign).text((20, 50), "Carraig Donn", "black", ImageFont.load_default(44))
    sign.save(real.folder / "sign.png")
    (real.folder / "c.csv").write_text("image,caption\na,He cooks.\nb,He is driving his car.\n")
    real.index()
    assert real.photo("sign.png").text == "Carraig Donn"
    assert real.found("in an automobile")[0] == "b"


def test_a_word_is_found_in_other_words(real):
    captions = ["He lies on the sofa.", "He lies on the grass.", "He pays for a taxi."]
    rows = "".join(f"{name}.jpg,{text}\n" for name, text in zip("abc", captions, strict=True))
    (real.folder / "c.csv").write_text(f"image,caption\n{rows}")
    real.index()
    with real.open() as lifelog, lifelog._reading() as archive:
        sofa, grass, taxi = lifelog._evidence._in_other_words(archive, "couch")
    assert (sofa > 0.5, grass, taxi) == (True, 0, 0)


def test_merging_joins_the_alike():
    tokens = np.float32([[-6, 0], [9, -2], [-6, 0], [0, 0], [9, 2], [-6, 0]])  # Their mean is 0.
    ones = np.ones(6, "f4")
    merged, sizes, attention = merge_tokens(tokens + 5, ones, 2 * ones, keep=3)
    order = merged[:, 0].argsort()
    np.testing.assert_allclose(merged[order] - 5, [[-6, 0], [0, 0], [np.hypot(9, 2), 0]], atol=1e-4)
    assert (sizes[order].tolist(), attention[order].tolist()) == ([3, 1, 2], [6, 2, 4])


@given(st.integers(0, 2**32), st.integers(len(REGISTERS), 195))
def test_merging_counts_every_patch_and_keeps_the_registers(seed, keep):
    rng = np.random.default_rng(seed)
    tokens = rng.normal(size=(196, 16)).astype("f4")
    attention = first_attention(196) + rng.exponential(60, 196).astype("f4")
    merged, sizes, _ = merge_tokens(tokens, np.ones(196, "f4"), attention, keep)
    assert (len(merged), sizes.sum()) == (keep, 196)
    assert cdist(tokens[REGISTERS], merged).min(axis=1).max() < 0.01


@given(st.integers(0, 2**32), st.integers(1, 30))
def test_groups_are_scipys(seed, keep):
    tree = linkage(np.random.default_rng(seed).normal(size=(30, 2)), "ward")
    members, groups = _members(tree, keep), fcluster(tree, keep, "maxclust")
    np.testing.assert_array_equal(members.T @ members, groups == groups[:, None])


def test_four_food_photos_and_a_submarine(real, shared_data):
    for dish in ("pizza", "sushi", "ramen", "ice_cream"):
        shutil.copy(
            min((shared_data / "lifelog/food101/images" / dish).iterdir()),
            real.folder / f"{dish}.jpg",
        )
    real.index(ocr=False)
    assert real.search("submarine").note == "Nothing matches well."
    results = real.search("pizza")
    assert (results[0].image, results.note) == ("pizza.jpg", "")
    assert "pizza" in results[0].photo.tags


def test_cat_not_dog(real, shared_data):
    coco = shared_data / "lifelog" / "coco"
    records = list(map(json.loads, (coco / "captions.jsonl").read_text().splitlines()))

    def photos(animal):
        named = (
            x
            for x in records
            if sum(bool(re.search(rf"\b{animal}\b", c)) for c in x["captions"]) > 2
        )
        return {x["file"].removeprefix("images/") for x in named}

    cats, dogs = photos("cat"), photos("dog")
    assert len(cats & dogs) == 2
    for name in cats | dogs:
        shutil.copy(coco / "images" / name, real.folder)
    real.index(ocr=False)
    assert set(real.found("cat, not dog", len(cats - dogs))) == cats - dogs


def test_heic_in_the_folder_and_as_the_query(real, shared_data):
    exif = shared_data / "lifelog" / "exif"
    shutil.copy(exif / "IMG_5195.HEIC", real.folder)
    shutil.copy(exif / "landscape_6.jpg", real.folder / "renamed.HEIC")
    real.index(ocr=False)
    assert real.found(like=exif / "IMG_5195.HEIC")[0] == "IMG_5195.HEIC"
    assert real.found(like=exif / "landscape_1.jpg")[0] == "renamed.HEIC"
