/* Not for programs: `oshc++ --emulate` puts this in the place of each header of NVIDIA's toolkit.
 */
#error "this header of NVIDIA's toolkit is outside the emulator; docs/emulator.md lists what it has"
