import numpy as np

START_OF_TRANSCRIPT = 50258
LANGUAGES_AND_SILENCE = [*range(50259, 50358), 50362]


def test_the_first_token_is_a_language_or_silence(trt_engines):
    with trt_engines["encoder"].create_context() as encoder:
        hidden = encoder.run(features=np.zeros((1, 80, 3000), np.float32))["hidden"]
    inputs = (tensor.name for tensor in trt_engines["decoder"].bindings.inputs)
    past = {name: np.zeros((1, 6, 0, 64), np.float32) for name in inputs if "past" in name}
    token = np.full((1, 1), START_OF_TRANSCRIPT, np.int32)
    with trt_engines["decoder"].create_context() as decoder:
        logits = decoder.run(past, token=token, encoder_hidden=hidden)["logits"]
    assert logits.argmax() in LANGUAGES_AND_SILENCE
