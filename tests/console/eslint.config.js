import js from "@eslint/js";
import globals from "globals";

const markupSinks = ["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }));

export default [
  { ignores: ["console/vendor/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: ["error", "smart"],
      "prefer-const": "error",
      "no-restricted-properties": ["error", ...markupSinks],
      "no-restricted-syntax": ["error", "Identifier[name=dangerouslySetInnerHTML]"],
    },
  },
  { files: ["*.js"], languageOptions: { globals: globals.node } },
];
