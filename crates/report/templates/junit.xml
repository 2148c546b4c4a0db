<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="{{ label or 'rankproof' }}">
{% for name, tests in suites %}
  <testsuite name="{{ name }}" tests="{{ tests | length }}" failures="{{ tests | selectattr('outcome', 'eq', 'failure') | list | length }}" errors="{{ tests | selectattr('outcome', 'eq', 'error') | list | length }}" skipped="{{ tests | selectattr('outcome', 'eq', 'skipped') | list | length }}">
  {% for test in tests %}
    {% if test.outcome %}
    <testcase classname="{{ name }}" name="{{ test.name }}" time="{{ test.seconds }}">
      <{{ test.outcome }} type="{{ test.kind }}" message="{{ test.message }}">{{ test.details | join("\n") }}</{{ test.outcome }}>
    </testcase>
    {% else %}
    <testcase classname="{{ name }}" name="{{ test.name }}" time="{{ test.seconds }}"/>
    {% endif %}
  {% endfor %}
  </testsuite>
{% endfor %}
</testsuites>
