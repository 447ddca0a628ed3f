// Fills the page.

function showSnapshots() {
  const { last, highest } = recording;
  const tables = new Tables();
  /** @type {(snapshot: Snapshot) => void} */
  const show = (snapshot) => {
    showResident(snapshot);
    tables.show(snapshot);
  };
  show(hasCleanedUp && highest ? highest : last);
  if (!highest) return;
  const labels = [`Last sample, ${formatBytes(liveBytes(globalRow(last)))}`,
    `Highest sample, ${formatBytes(liveBytes(globalRow(highest)))}`];
  fill(byId("moment"), note("Resident memory and holdings as of the"),
    choice(labels, Number(hasCleanedUp), (position) => show(position ? highest : last)));
}

showHeading();
showVerdict();
showFigures();
showCharts();
showGrowth();
showSnapshots();
showHandoffs(recording.last);
showFlame();
showSettings();
