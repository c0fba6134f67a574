<!-- The sections of a call's or a structure's manual page, for Doxygen.
     names.awk drops the title HEADER, and names the header to include. -->
<doxygenlayout version="1.0">
  <group>
    <memberdecl>
      <nestedgroups/>
      <functions title="HEADER"/>
      <classes title="Structures"/>
    </memberdecl>
    <detaileddescription title="DESCRIPTION"/>
    <memberdef>
      <typedefs title="TYPES"/>
      <enums title="ENUMERATIONS"/>
      <defines title="CONSTANTS"/>
    </memberdef>
  </group>
  <class>
    <briefdescription/>
    <detaileddescription title="DESCRIPTION"/>
    <memberdef>
      <variables title="FIELDS"/>
    </memberdef>
  </class>
</doxygenlayout>
