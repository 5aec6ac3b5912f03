import numpy as np

from pytest_trt import assert_accepts


def test_takes_the_batch_that_we_serve(trt_binding_report):
    assert_accepts(trt_binding_report, images=[8, 3, 32, 32])


def test_scores_are_probabilities(trt_context):
    scores = trt_context.run(images=np.ones((2, 3, 32, 32), np.float32))["scores"]
    np.testing.assert_allclose(scores.sum(axis=1), 1, rtol=1e-3)
