"""adapt_speaker.c through ctypes, as a language without a package for Tarn would call it:

python3 adapt_speaker.py build/libtarn.so runs/words adapted.safetensors anna/yes_1.wav yes anna/no_1.wav no ...
"""

import os
import sys
from ctypes import CDLL, POINTER, Structure, byref, c_char_p, c_int64, c_size_t, c_void_p

TRAINING = b"""
train = { epochs = 30, batch_size = 16 }
optimizer = { type = "adamw", lr = 0.0005 }
augment = { shift = 800, contrast = 0.5 }
"""


class ModelInfo(Structure):
    _fields_ = [
        ("task", c_char_p),
        ("shape", POINTER(c_int64)),
        ("rank", c_size_t),
        ("class_names", POINTER(c_char_p)),
        ("classes", c_size_t),
        ("sample_rate", c_int64),
    ]


def main(library: bytes, path: bytes, out: bytes, *pairs: bytes) -> None:
    tarn = CDLL(os.fsdecode(library))
    tarn.tarn_last_error.restype = c_char_p

    def check(status: int) -> None:
        if status != 0:
            sys.exit(tarn.tarn_last_error().decode(errors="replace"))

    def label_for(sample: c_void_p) -> int:
        prediction = POINTER(c_int64)()  # the label is its first field
        check(tarn.tarn_model_predict(model, sample, byref(prediction)))
        label = int(prediction[0])
        tarn.tarn_prediction_free(prediction)
        return label

    def report(when: str) -> None:
        right = sum(label_for(sample) == label for sample, label in zip(samples, labels, strict=True))
        print(f"{when}: {right} of {len(samples)} right")

    model, info = c_void_p(), ModelInfo()
    check(tarn.tarn_model_open(path, None, byref(model)))
    check(tarn.tarn_model_describe(model, byref(info)))
    labels = [info.class_names[: info.classes].index(word) for word in pairs[1::2]]
    samples = [c_void_p() for _ in labels]
    for sample, file, label in zip(samples, pairs[::2], labels, strict=True):
        check(tarn.tarn_sample_from_file(file, byref(sample)))
        check(tarn.tarn_sample_set_label(sample, c_int64(label)))

    report("before")
    check(tarn.tarn_model_train(model, (c_void_p * len(samples))(*samples), c_size_t(len(samples)), TRAINING, None))
    report("after")
    check(tarn.tarn_model_save(model, out))

    for sample in samples:
        tarn.tarn_sample_free(sample)
    tarn.tarn_model_free(model)


if __name__ == "__main__":
    main(*map(os.fsencode, sys.argv[1:]))
