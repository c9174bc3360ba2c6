"""Stands in for the embedding model: texts are near when they share words."""

import zlib

import numpy as np

from agent_self_improvement.text.words import words


def embed(texts):
    vectors = np.zeros((len(texts), 384), np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        for word in words(text) or [""]:
            vector[zlib.crc32(word.encode()) % len(vector)] += 1
    return [(vector / np.linalg.norm(vector)).tobytes() for vector in vectors]
