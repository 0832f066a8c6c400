def count_commas(texts):
    return [text.count(",") for text in texts]
