"""The pages rank runs within their limits first, and draw each cost against its budget."""

import json

from playwright.sync_api import expect

from paceline.web.runs import DashboardState
from tests.support.made_up_runs import held_out, made_up_run

LINES = "chart => chart.data.filter(trace => trace.line.width).map(trace => trace.y)"


def limited_run(folder, score, cost, budget=5, kept=None, **settings):
    ending = held_out(score, **{"total.cost": cost}) | {"kept_limits": kept}
    settings = {"lr": score, "algo": {"limits": {"cost": budget}}} | settings
    made_up_run(folder, [0, score], measures={"total.cost": [9, cost]}, ending=ending, **settings)
    log = folder / "metrics.jsonl"
    rows = [
        json.loads(line) | {"multiplier/cost": i + 0.5} for i, line in enumerate(log.read_text().splitlines())
    ]
    log.write_text("".join(json.dumps(row) + "\n" for row in rows))


def compared(folder):
    sweep = DashboardState(folder).state(None)["sweep"]
    return [(row["label"], row["mark"], row["cells"]["Within limits"].text) for row in sweep["rows"]], sweep


def test_the_nearest_leads_if_nothing_kept_the_limits_and_other_budgets_share_no_best(tmp_path):
    limited_run(tmp_path / "far", 100, 8)
    limited_run(tmp_path / "near", 1, 6)
    limited_run(tmp_path / "roomy", 500, 8, budget=10)
    rows, sweep = compared(tmp_path)
    assert sorted(rows) == [("far", "", "0 of 1"), ("near", "nearest", "0 of 1"), ("roomy", "", "1 of 1")]
    assert (
        "nothing kept the limits. The nearest is near, with return 1 and total.cost 6."
        in sweep["verdicts"][0]
    )


def test_a_run_that_failed_its_own_check_and_a_seed_over_budget_both_count(tmp_path):
    limited_run(tmp_path / "doubted", 90, 5, kept=False)
    for seed, cost in enumerate([0, 7]):
        limited_run(tmp_path / f"uneven,seed={seed}", 100, cost, seed=seed)
    limited_run(tmp_path / "safe", 1, 5, kept=True)
    assert compared(tmp_path)[0] == [
        ("safe", "best", "1 of 1"),
        ("doubted", "", "0 of 1"),
        ("uneven", "", "1 of 2"),
    ]


def test_both_pages_draw_the_cost_against_its_budget_and_the_multiplier(both_pages, tmp_path):
    limited_run(tmp_path / "reckless", 100, 8)
    limited_run(tmp_path / "safe", 10, 4)
    dashboard, report = both_pages(tmp_path)
    verdict = "by the highest return within the limits, the best is safe, with return 10.0 and total.cost 4."

    def lines(page, area, title):
        return page.locator(f"{area} .card", has_text=title).first.locator(".js-plotly-plot").evaluate(LINES)

    for page in (dashboard, report):
        expect(page.locator("#verdicts")).to_contain_text(verdict)
        assert lines(page, "#compared", "Mean total.cost") == [[9, 8], [9, 4], [5, 5]]
        assert lines(page, "#compared", "Multiplier of cost") == [[0.5, 1.5]] * 2
    assert lines(dashboard, "#charts", "Total.cost in evaluation") == [[9, 4], [5, 5]]
    assert lines(dashboard, "#charts", "Multiplier of cost") == [[0.5, 1.5]]
    expect(dashboard.locator("#runs [data-label=Status]")).to_have_text(["finished over budget", "finished"])
    expect(dashboard.locator("#measure-interval")).to_contain_text("against a budget of 5")
