"""Results, errors, streams, variables and contexts, through the Python SDK."""

import base64
import unittest

from e2b import NotFoundException, SandboxException, TimeoutException
from e2b_code_interpreter import Sandbox

PLOT = "import datetime, matplotlib.pyplot as plt\n"


class Cells(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.box = Sandbox.create(timeout=3600, envs={"GREETING": "hello"}, request_timeout=600)
        cls.addClassCleanup(cls.box.kill)

    def cell(self, code, **options):
        execution = self.box.run_code(code, **options)
        self.assertIsNone(execution.error)
        return execution

    def chart(self, code):
        (result,) = self.cell(PLOT + code + "\nplt.show()").results
        self.assertTrue(base64.b64decode(result.png).startswith(b"\x89PNG"))
        return result.chart

    def test_variables_last_and_cells_are_counted(self):
        first = self.cell("x = 20")
        second = self.cell("x + 22")
        self.assertEqual((first.results, second.text), ([], "42"))
        self.assertEqual(second.execution_count, first.execution_count + 1)
        self.assertEqual(self.cell("").results, [])

    def test_output_comes_while_the_cell_runs(self):
        # The cell ends only once the client has heard its first line.
        other = self.box.create_code_context()
        execution = self.cell(
            "import os, sys, time\nprint('é', flush=True)\n"
            "while not os.path.exists('/tmp/heard'): time.sleep(0.05)\nprint('late', file=sys.stderr)",
            on_stdout=lambda _: self.cell("open('/tmp/heard', 'w').close()", context=other),
        )
        self.box.remove_code_context(other)
        self.assertEqual(("".join(execution.logs.stdout), "".join(execution.logs.stderr)), ("é\n", "late\n"))

    def test_no_output_is_lost(self):
        execution = self.cell("for n in range(3000): print(n, flush=True)")
        self.assertEqual("".join(execution.logs.stdout).split(), [str(n) for n in range(3000)])

    def test_an_error_has_its_name_and_a_plain_traceback(self):
        error = self.box.run_code("1 / 0").error
        self.assertEqual((error.name, error.value), ("ZeroDivisionError", "division by zero"))
        self.assertIn("1 / 0", error.traceback)
        self.assertNotIn("\x1b", error.traceback)

    def test_a_cell_has_its_own_variables_over_the_sandboxs(self):
        code, odd = "import os; print(os.environ['GREETING'], os.environ.get('B'), os.getcwd())", "'\"\n$(x)"
        self.assertEqual(
            "".join(self.cell(code, envs={"GREETING": odd, "B": "b"}).logs.stdout), odd + " b /home/user\n"
        )
        self.assertEqual("".join(self.cell(code).logs.stdout), "hello None /home/user\n")

    def test_tables_lists_and_images(self):
        (table,) = self.cell(
            "import pandas as pd; pd.DataFrame({'a': [1.5, None], 'b': pd.to_datetime(['2024-01-02', None])})"
        ).results
        self.assertIn("<table", table.html)
        self.assertEqual(table.data, {"a": [1.5, None], "b": ["2024-01-02T00:00:00", None]})
        self.assertEqual(self.cell("{'a': [1, (2, 3)]}").results[0].json, {"a": [1, [2, 3]]})
        self.assertEqual(self.cell("[print]").results[0].formats(), ["text"])
        shown, last = self.cell("from PIL import Image; i = Image.new('RGB', (2, 2)); i.show(); i").results
        self.assertTrue(shown.png and last.png and last.is_main_result and not shown.is_main_result)

    def test_plots_come_as_pictures_and_as_data(self):
        line = self.chart("plt.plot([datetime.date(2024, 1, d) for d in (1, 2)], [3, 4]); plt.ylabel('Mass (kg)')")
        self.assertEqual((line.type, line.x_scale, line.y_unit), ("line", "datetime", "kg"))
        self.assertEqual(line.elements[0].points, [("2024-01-01T00:00:00", 3), ("2024-01-02T00:00:00", 4)])
        bar, pie, box, dots = self.chart(
            "_, (a, b, c, d) = plt.subplots(4); a.barh(['p', 'q'], [1, 2]); b.pie([1, 3], labels=['r', 's'])\n"
            "c.boxplot([1, 2, 3, 4, 50]); d.scatter([1], [2])"
        ).elements
        self.assertEqual([(e.label, e.value) for e in bar.elements], [("p", 1), ("q", 2)])
        self.assertEqual([(e.label, e.angle) for e in pie.elements], [("r", 90), ("s", 270)])
        self.assertEqual([(e.min, e.median, e.max, e.outliers) for e in box.elements], [(1, 3, 4, [50])])
        self.assertEqual((dots.type, dots.elements[0].points), ("scatter", [(1, 2)]))

    def test_contexts_are_apart_and_can_be_restarted_and_removed(self):
        context = self.box.create_code_context(cwd="/etc")
        self.assertIn(context, self.box.list_code_contexts())
        self.assertEqual(self.cell("import os; mine = os.getcwd(); mine", context=context).text, "/etc")
        self.assertEqual(self.box.run_code("mine").error.name, "NameError")
        self.box.restart_code_context(context)
        self.assertEqual(self.box.run_code("mine", context=context).error.name, "NameError")
        self.assertEqual(self.box.run_code("import os; os._exit(1)", context=context).error.name, "DeadKernelError")
        self.assertEqual(self.cell("1", context=context).text, "1")
        self.box.remove_code_context(context)
        with self.assertRaises(NotFoundException):
            self.box.run_code("1", context=context)

    def test_a_timeout_interrupts_the_cell_and_keeps_the_variables(self):
        self.cell("import time; kept = 7")
        with self.assertRaises(TimeoutException):
            self.box.run_code("time.sleep(3600)", timeout=2)
        self.assertEqual(self.cell("kept").text, "7")

    def test_what_is_lacking_is_named(self):
        with self.assertRaisesRegex(SandboxException, "no Jupyter kernel for the language 'java'"):
            self.box.run_code("1", language="java")
        with self.assertRaisesRegex(SandboxException, "/absent, which is no folder"):
            self.box.create_code_context(cwd="/absent")
        self.assertEqual("".join(self.cell("%%bash\necho $((6 * 7))").logs.stdout), "42\n")
        self.assertEqual("".join(self.cell("%%script node\nconsole.log(`${6 * 7}`)").logs.stdout), "42\n")


unittest.main()
