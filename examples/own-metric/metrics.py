from sklearn.metrics import accuracy_score


def top1(outputs, labels):
    return accuracy_score(labels["digit"], outputs["logits"].argmax(axis=1))
