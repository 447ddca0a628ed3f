// The command's findings, in its own words.

/** @type {(row: FindingRow) => HTMLElement} */
const findingRow = ({ label, text, frames }) => html("li", {},
  html("ol", { class: "frames" }, ...(frames.length > 0 ? frames : [label]).map((frame) =>
    html("li", frame === label ? { class: "charged" } : {}, nameTag(frame)))),
  note(formatName(text)));

/** @type {(finding: Finding, position: number) => HTMLElement} */
function findingCard({ kind, problem, text, holders, next_step: step, next_command: command },
  position) {
  const [, lead, rest] = /^(.*?(?:\.(?= [A-Z])|$))(.*)$/s.exec(formatName(text)) || [];
  return html("div", { class: problem ? "finding problem" : "finding", "data-kind": kind },
    html("p", {}, html("strong", {}, lead), rest),
    holders.length > 0 && html("ul", {}, ...holders.map(findingRow)),
    (problem || position === 0) && Boolean(step) && html("p", { class: "next" },
      html("b", {}, "Next: "), formatName(step), " ",
      command !== null && code(formatName(command))));
}

function showVerdict() {
  const { tree, text, findings } = recording.verdict;
  fill(byId("verdict"),
    tree !== null && html("p", { id: "member" }, formatName(text)),
    ...findings.map(findingCard));
}
