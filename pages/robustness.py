import streamlit as st

from explorer.detector.evaluation.figures import benchmarks
from explorer.detector.evaluation.robustness import perturbations
from explorer.detector.evaluation.robustness_figures import conditions, source_rates
from explorer.detector.runs.catalogue import is_trained
from explorer.detector.runs.loading import stored_in
from explorer.detector.training.data.sources import BENCHMARKS
from explorer.shield.kind import SHIELD
from explorer.store.folder import Store
from explorer.store.naming import run_title
from explorer.ui.detector import select_detector, select_runs
from explorer.ui.exhibits import built, show
from explorer.ui.links import link
from explorer.ui.missing import offer, offer_precompute


def offer_check(missing: str, label: str, options: list[str]) -> None:
    if run.origin == "own":
        arguments = ["robustness", "--run", run.id, *options, "--", run.model.name]
        offer(missing, label, f"Robustness of {run_title(run)}", arguments, label)
    elif is_trained(run):
        st.info(f"{missing} That needs a detector of your own, or an ensemble from the sidebar.")
    else:
        offer_precompute(run, f"{missing} That needs a run of your own.", key=label)


def show_benchmarks() -> None:
    if exhibit := built(benchmarks, run, threshold):
        show(exhibit, most_shown=2 * len(BENCHMARKS))
    elif run.origin == "own":
        arguments = ["evaluate", "--run", run.id, "--sample=150", "--", run.model.name, *BENCHMARKS]
        missing = "It has not been scored on the public benchmarks, which this downloads."
        offer(missing, "Score the benchmarks", f"Evaluate {run_title(run)}", arguments)


st.title("Does the detector hold up?")
chosen = select_detector(select_runs(), balanced=False)
run, threshold = chosen.run, chosen.detector.fitted.calibration.threshold
st.markdown(
    "The detector is a first filter. These are ordinary changes, and it is untested against "
    "anyone who adapts their prompts to get past it."
)

show_benchmarks()
show(built(source_rates, run, threshold))

forms, edits = (built(conditions, run, threshold, kind) for kind in ("form", "edit"))
if forms is None:
    missing = "This run has not been tested on prompts that change form."
    offer_check(missing, "Test robustness", [])
    st.stop()
show(forms)
with st.expander("What each change is"):
    st.markdown(
        "\n".join(f"- **{one.title}**: {one.description}" for one in perturbations(run).values())
    )
    st.caption(
        "The benign text is sentences from public answers to harmless questions."
        if stored_in(run).has_public_padding
        else "The benign text is this suite's own benign prompts. The test inside alarming text "
        "needs the public benchmarks, so it is left out."
    )

if edits:
    show(edits)
elif any(one.model.name == run.model.name for one in Store().runs(SHIELD)):
    offer_check("It has not been tested after ShieldBench's edits.", "Test the edits", ["--edits"])
else:
    st.info("Run ShieldBench on this model to test the detector after each edit.")
    link("before_after", "Before and after")
