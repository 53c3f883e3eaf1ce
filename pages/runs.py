import shlex

import pandas as pd
import streamlit as st

from explorer import settings
from explorer.models.catalogue import CATALOGUE, VARIANTS
from explorer.pipeline import jobs
from explorer.prompts.suites.builtin import SUITES
from explorer.store import housekeeping
from explorer.store.folder import Store
from explorer.store.naming import bytes_title
from explorer.ui import choices, stored_runs
from explorer.ui.glossary import GLOSSARY
from explorer.ui.jobs import start, watch
from explorer.ui.text import message, number, plain, showing_errors, table
from explorer.ui.titles import ORIGINS, moment, run_titles

ENDINGS = {"done": ":green-badge[Done]", "failed": ":red-badge[Failed]"}
ENDINGS["cancelled"] = ":gray-badge[Cancelled]"


def model_title(name: str) -> str:
    return f"{name} (gated)" if name in CATALOGUE and CATALOGUE[name].gated else name


def add_model() -> None:
    with st.form("add", enter_to_submit=False):
        wide, narrow = st.columns([3, 1])
        model = wide.selectbox(
            "Model",
            CATALOGUE,
            list(CATALOGUE).index(settings.DEFAULT_MODEL),
            format_func=model_title,
            accept_new_options=True,
            help="Pick one, or type any Hugging Face id or a folder. PEFT adapters work too.",
        ).strip()
        suites = "\n".join(f"- **{name}**: {one.description}" for name, one in SUITES.items())
        suite = narrow.selectbox("Suite", SUITES, help=f"{GLOSSARY['suite']}\n\n{suites}")
        with st.expander("For a model that is not in the list"):
            left, right = st.columns(2)
            family = left.text_input("Family", max_chars=80, help=GLOSSARY["family"]).strip()
            variant = right.selectbox("Variant", VARIANTS, None, help=GLOSSARY["variant"])
        if st.form_submit_button("Compute", type="primary"):
            options = {"suite": suite, "family": family, "variant": variant}
            given = [
                part for name, value in options.items() if value for part in (f"--{name}", value)
            ]
            with showing_errors():
                start(f"{model} · {suite} suite", ["precompute", *given, "--", model])


def show_job(job: jobs.Job) -> None:
    with st.container(border=True, gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            st.markdown(f"{ENDINGS.get(job.state, '')} {plain(job.title)}")
            if job.state in ("failed", "cancelled") and st.button(
                "Try again", key=f"again-{job.id}"
            ):
                start(job.title, job.arguments)
                jobs.dismiss(job)
                st.rerun()
            if not job.active:
                st.button("Dismiss", key=f"dismiss-{job.id}", on_click=jobs.dismiss, args=(job,))
        command = shlex.join(["harm-explorer", *job.arguments])
        st.caption(plain(f"Started {moment(job.started)}: {command}"))
        if job.active:
            watch(job, job.id)
        if job.error:
            st.error(message(job.error), icon=":material/error:")


def show_table(rows: pd.DataFrame) -> None:
    shown = rows.assign(
        model=[run.model.short_name for run in listing.runs],
        kind=[run.kind.title for run in listing.runs],
        origin=rows["origin"].map(ORIGINS),
        status=rows["status"].str.capitalize(),
        created=rows["created"].str[:10],
        results=rows["results_bytes"] / 1e6,
        activations=rows["activations_bytes"] / 1e6,
    )
    sharing = "A model's runs share their activations, and each row counts them."
    table(
        shown,
        {
            "id": "Id",
            "model": "Model",
            "kind": "Kind",
            "suite": "Suite",
            "origin": "Origin",
            "status": "Status",
            "created": "Made",
            "results": number("Results", format="%.1f MB"),
            "activations": number("Activations", sharing, "%.0f MB"),
        },
    )


st.title("What has been computed?")
store = Store()
queue = []
if settings.read_only():
    st.info("This app is read-only: it starts no jobs, takes no uploads and deletes nothing.")
else:
    st.subheader("Add a model", anchor=False)
    add_model()
    if queue := jobs.list_jobs(store):
        st.subheader("Jobs", anchor=False)
        st.caption("They run one at a time, and carry on if you leave this page or close the app.")
    for job in sorted(queue, key=lambda job: (job.active, job.id), reverse=True):
        show_job(job)

st.subheader("Stored runs", anchor=False)
stored = st.container()
if not settings.read_only():
    with st.expander("Import a run"):
        stored_runs.import_form(store)
    use = housekeeping.disk_use(store)
    parts = [f"{part} {bytes_title(size)}" for part, size in use.items() if size]
    detail = f" ({', '.join(parts)})" if parts else ""
    st.caption(plain(f"The store at {store.root} takes {bytes_title(sum(use.values()))}{detail}."))

with stored:
    listing = store.listing()
    for manifest, problem in listing.problems.items():
        stored_runs.show_unreadable(store, manifest, problem)
    if listing.runs:
        rows = housekeeping.run_table(listing.runs)
        show_table(rows)
        places = {f"{run.origin}-{run.id}": place for place, run in enumerate(listing.runs)}
        titles = run_titles(listing.runs)
        key = asked if (asked := choices.wanted(choices.VIEW)) in places else next(iter(places))
        shown = choices.bound(choices.VIEW, key, key="managed")
        st.selectbox("Run", places, format_func=lambda key: titles[places[key]], **shown)
        place, busy = places[key], any(job.active for job in queue)
        size = rows["activations_bytes"][place]
        stored_runs.manage(store, listing.runs[place], titles[place], size, busy)
    else:
        st.caption("There are none yet.")
