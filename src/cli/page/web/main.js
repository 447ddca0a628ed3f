// Fills the page.

showHeading();
showVerdict();
showFigures();
showScan();
showCharts();
showFlame();
showResident();
showHandoffs();
if (tables.memory_sizes) showSizes();
new Tables().draw();
showSettings();
