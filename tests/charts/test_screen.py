import json

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import plotly.io as pio

from explorer.charts.marks import dots
from explorer.charts.panels import by_measure, named_axis
from explorer.charts.screen import OnScreen
from explorer.charts.theme import GRID, literal, new_figure
from explorer.probes.angles.figures import named_matrix


def sent(figure):
    return json.loads(pio.to_json(OnScreen(figure).to_dict(), validate=False))


def test_the_browser_gets_plain_values_and_the_theme_in_place_of_a_template():
    figure = new_figure("x", "y").update_layout(xaxis2={"title": "x"}, yaxis2={"gridcolor": "red"})
    figure.add_scatter(x=np.arange(3), y=pd.Series([0.5, np.nan, 2]), xaxis="x2", yaxis="y2")
    figure.update_xaxes(tickvals=np.arange(3), ticktext=np.arange(3))
    figure.add_annotation(text="Here", x=1, y=1)
    before, found = figure.to_json(), sent(figure)
    assert (found["data"][0]["x"], found["data"][0]["y"]) == ([0, 1, 2], [0.5, None, 2])
    layout = found["layout"]
    assert "template" not in layout
    assert (layout["xaxis2"]["gridcolor"], layout["yaxis2"]["gridcolor"]) == (GRID, "red")
    assert layout["xaxis2"]["title"] == {"text": "x", "standoff": 10, "font": {"size": 14}}
    assert layout["annotations"][0]["showarrow"] is False
    assert go.Figure(found).layout.height == 380
    assert figure.to_json() == before


def test_margins_make_room_for_names_and_a_colour_bar():
    def margin(name):
        angles = pd.DataFrame(np.eye(2), ["a", name], ["a", name])
        return sent(named_matrix(angles, str, {}))["layout"]["margin"]

    short, long = margin("b"), margin("a name that needs three lines or more")
    assert long["l"] > short["l"] + 150
    assert long["t"] > short["t"]
    assert short["r"] >= 75


def test_on_a_narrow_screen_panels_stack_and_names_stay_text():
    name = "<b>a name that is too long for one line & $x$"
    figure = dots(
        by_measure(pd.DataFrame({"row": [name], "auroc": 0.9, "tpr_at_1pct_fpr": 0.5})), "row"
    )
    layout = OnScreen(figure, narrow=True).to_dict()["layout"]
    assert layout["xaxis"]["domain"] == layout["xaxis2"]["domain"] == [0, 1]
    assert layout["yaxis"]["domain"][0] > layout["yaxis2"]["domain"][1]
    (lines,) = layout["yaxis2"]["ticktext"]
    assert layout["yaxis2"]["showticklabels"] and lines.split("<br>")[1:]
    assert lines.replace("<br>", " ") == literal(name)


def test_on_a_narrow_screen_our_own_markup_is_not_printed():
    across = named_axis(["<b>"]) | {"ticktext": [f"<span>{literal('<b>')}</span>"]}
    figure = new_figure().add_heatmap(z=[[1]]).update_layout(xaxis=across)
    layout = OnScreen(figure, narrow=True).to_dict()["layout"]
    assert layout["xaxis"]["ticktext"] == [literal("<b>")]
