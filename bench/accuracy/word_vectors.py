"""Run by spaCy's own Python: reads a JSON list of texts, and writes their vectors as NPY."""

import io
import json
import sys

import numpy as np
import spacy

if __name__ == "__main__":
    # A text's vector is the mean of its words', which takes only the tokenizer.
    tokenize = spacy.load("en_core_web_md").make_doc
    # NumPy cannot save to a pipe.
    output = io.BytesIO()
    np.save(output, [tokenize(text).vector for text in json.load(sys.stdin)])
    sys.stdout.buffer.write(output.getvalue())
