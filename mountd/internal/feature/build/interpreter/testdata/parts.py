import datetime
import os
import unittest
from types import SimpleNamespace
from unittest import mock

from harness_interpreter.events import event_of
from harness_interpreter.extension import Cells, plain


class Parts(unittest.TestCase):
    def test_a_result_has_the_sdks_fields(self):
        event = event_of("execute_result", {"data": {"text/plain": "'a'", "image/png": "AA", "x/y": 1}})
        want = {"type": "result", "is_main_result": True, "text": "a", "png": "AA", "extra": {"x/y": 1}}
        self.assertEqual(event, want)

    def test_values_become_strict_json(self):
        value = {1: (float("nan"), datetime.date(2024, 1, 2)), None: True}
        self.assertEqual(plain(value), {"1": [None, "2024-01-02"], "null": True})
        self.assertRaises(TypeError, plain, [print])

    @mock.patch.dict(os.environ, {"OLD": "sandbox"})
    def test_a_cells_variables_end_with_it(self):
        cells = Cells(SimpleNamespace(get_parent=lambda: {"metadata": {"env": {"OLD": "cell", "NEW": "cell"}}}))
        cells.before(None)
        self.assertEqual((os.environ["OLD"], os.environ["NEW"]), ("cell", "cell"))
        cells.after(None)
        self.assertEqual((os.environ["OLD"], os.environ.get("NEW")), ("sandbox", None))

    @mock.patch.dict(os.environ, {"KEY": "old", "GONE": "x", "SAME": "1", "IMAGE": "image"})
    def test_cells_follow_the_sandboxs_variables(self):
        def cell(**variables):
            cells = Cells(SimpleNamespace(get_parent=lambda: {"metadata": {"sandbox_env": variables}}))
            cells.before(None)
            cells.after(None)
            return [os.environ.get(name) for name in ("KEY", "GONE", "SAME", "IMAGE")]

        self.assertEqual(cell(KEY="new", GONE="x", SAME="1", IMAGE="sandbox"), ["new", "x", "1", "sandbox"])
        os.environ["SAME"] = "a cell's"
        self.assertEqual(cell(KEY="newer", SAME="1"), ["newer", None, "a cell's", "image"])
