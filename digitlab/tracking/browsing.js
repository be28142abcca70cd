// Left alone, a first visit shows the pages for language models, with a chat panel over the runs.
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';

// Whoever comes to an experiment from elsewhere gets its ranked view, if it has one.
{
  const experiment = () => location.hash.match(/^#\/experiments\/(\d+)/)?.[1];
  let visited;
  const arrive = async () => {
    const id = experiment();
    if (id === visited) return;
    visited = id;
    if (!/^#\/experiments\/\d+(\/runs)?\/?(\?workflowType=\w+)?$/.test(location.hash)) return;
    const answer = await fetch(`ajax-api/2.0/mlflow/experiments/get?experiment_id=${id}`);
    const tags = (await answer.json()).experiment?.tags ?? [];
    if (id === experiment() && tags.some(tag => tag.key === "mlflow.sharedViewState.ranked"))
      location.replace(`#/experiments/${id}/runs?workflowType=machine_learning&viewStateShareKey=ranked`);
  };
  for (const name of ["pushState", "replaceState"]) {
    const usual = history[name];
    history[name] = (...given) => { usual.apply(history, given); arrive(); };
  }
  addEventListener("hashchange", arrive);
  arrive();
}
