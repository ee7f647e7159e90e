"""numpy's values in results, and buffers."""

from datetime import datetime
from typing import Literal

import numpy
import numpy.typing

from .case import Case, dumped


class Results(Case):
    def test_each_stands_for_its_python_value(self):
        moment = numpy.datetime64("2030-01-31T09:30:00", "ns")
        for annotation, value, expected in [
            (int, numpy.uint8(3), 3),
            (float, numpy.float32(1.5), 1.5),
            (bool, numpy.bool_(True), True),
            (int | float, numpy.array(1.5), 1.5),
            (Literal[1, 2], numpy.int64(2), 2),
            (datetime, moment, "2030-01-31T09:30:00"),
            (list[list[int]], numpy.eye(2, dtype=int), [[1, 0], [0, 1]]),
            (tuple[int, int], numpy.arange(2), [0, 1]),
            (numpy.typing.NDArray[numpy.int64], numpy.arange(2), [0, 1]),
            (dict, {numpy.int64(1): numpy.array([moment])}, {"1": ["2030-01-31T09:30:00"]}),
        ]:
            self.assertEqual(repr(dumped(annotation, value)), repr(expected))

    def test_what_does_not_fit_is_not_bent(self):
        self.assertBadResult(int, numpy.array(1.5), "an integer")
        self.assertBadResult(int, numpy.bool_(True), "an integer")
        self.assertBadResult(list[float], numpy.array([numpy.nan]), "finite")
        self.assertBadResult(dict, {"a": numpy.clongdouble(1j)}, "no JSON form")


class Buffers(Case):
    def test_text_that_looks_like_base64_stays_text_where_any_text_or_binary_will_do(self):
        self.assertLoads(bytes | bytearray | memoryview | str | int, "test", "test")
        self.assertEqual(dumped(bytearray, bytearray(b"hi")), "aGk=")
