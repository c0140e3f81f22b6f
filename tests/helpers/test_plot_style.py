import io
import threading
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import pytest
from matplotlib.figure import Figure

import watchbill as wb

STYLES = [
    ("ggplot", {"savefig.dpi": 30, "lines.linewidth": 6}),
    ("dark_background", {"savefig.dpi": 50}),
]


def picture(styles, meet=lambda: None):
    with wb.plot_style(*styles):
        meet()
        figure = Figure(layout="constrained")
        axes = figure.subplots()
        meet()
        axes.plot([1, 3, 2])
        axes.set_title(rf"$\sqrt{{x^{len(styles[0])}}}$")
        figure.savefig(png := io.BytesIO())
        meet()
    return png.getvalue()


def test_two_threads_inside_their_styles_at_once_draw_what_each_draws_alone():
    alone = [picture(styles) for styles in STYLES]
    meet = threading.Barrier(2, timeout=60).wait
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(picture, STYLES, [meet] * 2)) == alone
    assert alone[0] != alone[1]


def test_it_draws_what_matplotlibs_own_context_does():
    with matplotlib.style.context(list(STYLES[0])):
        expected = picture(["fast", {}])
    assert picture(["fast", *STYLES[0]]) == expected


def test_styles_nest_and_nothing_outlives_them():
    before = matplotlib.rcParams.copy()
    with wb.plot_style({"font.size": 5}):
        with wb.plot_style(rc={"lines.linewidth": 9}), matplotlib.rc_context({"font.size": 6}):
            assert matplotlib.rcParams["font.size"] == 6
            assert matplotlib.rcParams.copy()["lines.linewidth"] == 9
        assert matplotlib.rcParams["font.size"] == 5
        assert matplotlib.rcParams["lines.linewidth"] == before["lines.linewidth"]
        matplotlib.rcParams["figure.dpi"] = 7
    with pytest.raises(KeyError, match=r"font\.sise"), wb.plot_style({"font.sise": 1}):
        pass
    assert dict.items(matplotlib.rcParams) == dict.items(before)
