// Fills the page.

showHeading();
showVerdict();
showFigures();
showScan();
showCharts();
showFlame();
showResident();
showHandoffs();
showSizes();
new Tables().draw();
showSettings();
