"""Reading `template.yaml`, with its references resolved as CloudFormation would."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from holdall_infra.sources import template_path

ACCOUNT, REGION, STACK_NAME = "123456789012", "us-east-1", "holdall"
Properties = dict[str, Any]

_PSEUDO_PARAMETERS = {
    "AWS::AccountId": ACCOUNT,
    "AWS::NoValue": None,
    "AWS::Partition": "aws",
    "AWS::Region": REGION,
    "AWS::StackName": STACK_NAME,
    "AWS::URLSuffix": "amazonaws.com",
}


class _Loader(yaml.CSafeLoader):
    pass


def _intrinsic(loader: _Loader, name: str, node: yaml.Node) -> dict[str, Any]:
    value = loader.construct_sequence(node, deep=True) if isinstance(node, yaml.SequenceNode) else node.value
    return {name if name in ("Ref", "Condition") else f"Fn::{name}": value}


_Loader.add_multi_constructor("!", _intrinsic)


def _source() -> Any:
    return yaml.load(template_path().read_bytes(), _Loader)


def declared_parameters() -> list[str]:
    return list(_source()["Parameters"])


class Template:
    """A resource's name, URL and ARN all resolve to its logical id, unless `names` has another value."""

    def __init__(self, parameters: Mapping[str, object], names: Mapping[str, str]) -> None:
        self._source = _source()
        declared = self._source["Parameters"]
        if unknown := parameters.keys() - declared.keys():
            raise ValueError(f"template.yaml has no parameter {', '.join(sorted(unknown))}.")
        self._values: dict[str, Any] = {**_PSEUDO_PARAMETERS, **names}
        for name, declaration in declared.items():
            value = str(parameters.get(name, declaration.get("Default")))
            self._values[name] = value.split(",") if declaration["Type"] == "CommaDelimitedList" else value

    @property
    def function_defaults(self) -> Properties:
        return dict(self._resolve(self._source["Globals"]["Function"]))

    def resources(self, kind: str) -> dict[str, Properties]:
        return {
            name: self._resolve(resource.get("Properties", {}))
            for name, resource in self._source["Resources"].items()
            if resource["Type"] == kind
            and ("Condition" not in resource or self._holds(resource["Condition"]))
        }

    def _holds(self, condition: str) -> bool:
        return bool(self._resolve(self._source["Conditions"][condition]))

    def _named(self, reference: str) -> Any:
        return self._values.get(reference, reference.partition(".")[0])

    def _resolve(self, node: Any) -> Any:
        match node:
            case {"Ref": name} | {"Fn::GetAtt": name}:
                return self._named(name)
            case {"Fn::Sub": [text, values]}:
                values = self._resolve(values)
                return re.sub(r"\$\{(.+?)\}", lambda found: values.get(found[1], self._named(found[1])), text)
            case {"Fn::Sub": text}:
                return self._resolve({"Fn::Sub": [text, {}]})
            case {"Fn::Join": [separator, parts]}:
                return separator.join(self._resolve(parts))
            case {"Fn::Split": [separator, text]}:
                return self._resolve(text).split(separator)
            case {"Fn::If": [condition, then, otherwise]}:
                return self._resolve(then if self._holds(condition) else otherwise)
            case {"Fn::Equals": [left, right]}:
                return self._resolve(left) == self._resolve(right)
            case {"Condition": str(name)} if len(node) == 1:
                return self._holds(name)
            case {"Fn::And": conditions}:
                return all(self._resolve(conditions))
            case {"Fn::Not": [condition]}:
                return not self._resolve(condition)
            case dict():
                return {
                    key: value for key, each in node.items() if (value := self._resolve(each)) is not None
                }
            case list():
                return [value for each in node if (value := self._resolve(each)) is not None]
        return node
