import json
import shutil

import numpy as np
import pytest
from scipy import sparse

import hedgerow
from hedgerow import Categorical, Encoders, HedgerowError, Hypergraph, Table

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def nodes(texts):
    return Hypergraph([], [], nodes=Table(len(texts), columns={"title": Categorical.of(texts, "text")}))


def encoded(texts, new=None, split=None, **settings):
    encoders = Encoders.fit(nodes(texts), "node", split, settings={f"text.{k}": v for k, v in settings.items()})
    return encoders.encode(nodes(new or texts)).nodes.features


def test_features_are_those_of_scikit_learns_tf_idf():
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = ["the red fox", "The red hen, the red hen", "a grey fox", "a grey hen", "the red fox"]
    kinds = {"ngram_range": (1, 2), "token_pattern": r"\w+"}, {"ngram_range": (2, 4), "analyzer": "char_wb"}
    expected = sparse.hstack([TfidfVectorizer(min_df=2, sublinear_tf=True, **k).fit_transform(texts) for k in kinds])
    x = encoded(texts)
    assert sparse.issparse(x)
    np.testing.assert_allclose((x @ x.T).toarray(), (expected @ expected.T).toarray(), atol=1e-5)


@pytest.mark.parametrize(
    ("known", "new"),
    [
        (["libpng", "libpng16", "supertux", "supertux2"], ["libpng12", "supertuxkart"]),
        (
            ["docs/guide/a.md", "docs/guide/b.md", "src/node/a.ts", "src/node/b.ts"],
            ["docs/guide/c.md", "src/node/z.ts"],
        ),
        (["无法登录账户", "今天无法登录", "申请退款订单", "我要申请退款"], ["又无法登录了", "请帮我申请退款吧"]),
    ],
)
def test_names_paths_and_scripts_without_spaces_are_near_their_like(known, new):
    similarity = (encoded(known, new) @ encoded(known).T).toarray()
    assert (similarity.argmax(1) // 2).tolist() == [0, 1]
    assert similarity.max(1).min() > 0.5


def test_blanks_and_unseen_texts_are_zeros():
    assert encoded(["red fox", "red hen"], [None, "", "zzz", "red"]).sum(1).astype(bool).tolist() == [0, 0, 0, 1]
    assert encoded([None, None], ["red"]) is None


def test_held_out_texts_and_the_order_of_rows_do_not_shape_the_features(monkeypatch):
    monkeypatch.setattr("hedgerow_datasets._transforms.text._MOST_TO_FIT_ON", 30)
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(list("abcdefgh"), 5)) for _ in range(60)]
    first = encoded([*texts, "a b", "a b"], texts, [0] * 60 + [1, 2], max_ngrams=20)
    second = encoded([*texts[::-1], "zz", "zz"], texts, [0] * 60 + [1, 2], max_ngrams=20)
    np.testing.assert_array_equal(first.toarray(), second.toarray())


def test_a_column_too_long_to_keep_gives_the_same_features(monkeypatch):
    texts = ["red fox", None, "red hen", "red fox", "grey fox"]
    kept = encoded(texts)
    monkeypatch.setattr("hedgerow_datasets._transforms.text._MOST_TO_KEEP", 0)
    monkeypatch.setattr("hedgerow_datasets._transforms.text._TEXTS_AT_ONCE", 2)
    np.testing.assert_array_equal(encoded(texts).toarray(), kept.toarray())


def test_a_model_in_ones_own_loop_cannot_miss_the_columns():
    data = nodes(["red fox", "red hen"])
    for build in (lambda: hedgerow.Schema.of(data, "node"), lambda: hedgerow.Batch.of(data)):
        with pytest.raises(HedgerowError, match=r"'title' is not a feature yet.*Encoders"):
            build()
    assert hedgerow.Schema.of(Encoders.fit(data, "node").encode(data), "node").features == {"node": 10}
    with pytest.raises(HedgerowError, match=r"text\.max_ngrams"):
        Encoders.fit(data, "node", settings={"text.max_ngram": 1})


@pytest.fixture
def model_folder(tmp_path, monkeypatch):
    pytest.importorskip("sentence_transformers")
    from huggingface_hub import snapshot_download

    monkeypatch.setenv("HEDGEROW_CACHE", str(tmp_path / "cache"))
    try:
        folder = snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    except OSError as error:
        pytest.skip(f"The model hub is out of reach: {error}")
    return shutil.copytree(folder, tmp_path / "model")


def test_a_sentence_model_knows_meanings_and_its_vectors_are_cached(model_folder, monkeypatch):
    texts = ["I forgot my password", "Please return my money", "cannot log in", "we want a refund"]
    encoders = Encoders.fit(nodes(texts), "node", settings={"text.model": MODEL})
    vectors = encoders.encode(nodes(texts)).nodes.features.toarray()[:, -384:]
    assert (vectors[2:] @ vectors[:2].T).argmax(1).tolist() == [0, 1]
    monkeypatch.setattr("hedgerow_datasets._transforms._sentences._model", None)
    np.testing.assert_array_equal(encoders.encode(nodes(texts[::-1])).nodes.features.toarray()[::-1, -384:], vectors)


def test_a_changed_model_is_refused(model_folder):
    from hedgerow_datasets._transforms import _sentences

    encoders = Encoders.fit(nodes(["red fox"]), "node", settings={"text.model": str(model_folder)})
    pooling = model_folder / "1_Pooling" / "config.json"
    changes = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    pooling.write_text(json.dumps(json.loads(pooling.read_text()) | changes))
    _sentences._model.cache_clear()
    with pytest.raises(HedgerowError, match="has changed"):
        encoders.encode(nodes(["a new text"]))


@pytest.mark.parametrize("brings", ["pickle", "code"])
def test_a_models_code_and_pickles_are_not_loaded(model_folder, tmp_path, brings):
    import torch
    from safetensors.torch import load_file

    if brings == "pickle":
        torch.save(load_file(model_folder / "model.safetensors"), model_folder / "pytorch_model.bin")
        (model_folder / "model.safetensors").unlink()
    else:
        (model_folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Own: ...")
        (model_folder / "modules.json").write_text('[{"idx": 0, "name": "0", "path": "", "type": "own.Own"}]')
    with pytest.raises(HedgerowError, match="safetensors weights and no code"):
        encoded(["red fox"], model=str(model_folder))
    assert not (tmp_path / "ran").exists()
