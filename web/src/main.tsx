import { render } from "preact";
import { App } from "./App";
import { showFocusAfterFirstKey } from "./keys";
import { loadReport } from "./unpack";
import "./style/base.css";
import "./style/header.css";
import "./style/layout.css";
import "./style/panel.css";
import "./style/tables.css";
import "./style/graph.css";
import "./style/lineage.css";
import "./style/charts.css";

const root = document.getElementById("app") as HTMLElement;

showFocusAfterFirstKey();
loadReport().then(
  (page) => {
    root.replaceChildren();
    render(<App page={page} />, root);
  },
  (error) => {
    root.textContent = `This report is damaged, or the browser is from before 2023: ${error}`;
  },
);
